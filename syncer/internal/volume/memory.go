package volume

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The functions here keep a track's memory up to date with what a pass sees and does.

// witness adds what a world shows.
func (p *pass) witness(w *plan.World) {
	waits := w.Claim != nil && w.Claim.Status.Phase != corev1.ClaimBound && (w.Record != nil && w.InUse() ||
		w.Record == nil && (w.WantedHere() || w.Lower != nil || w.Placement == plan.PlacedOnMissingNode))
	p.tracker.update(p.name, func(tr *track) {
		if tr.doubted &^= w.Live; tr.doubted&plan.TheLowerClaim == 0 {
			tr.attempted = nil
		}
		tr.Witness(w)
		tr.ForPod = w.ForPod
		tr.Since = time.Time{}
		if waits || w.DiskOverdue() || w.Lower == nil && w.Volume != nil && (w.Claim != nil || w.Disk != nil && !record.Retained(w.Disk)) {
			tr.Since = w.Since
		}
		if waits && tr.started.IsZero() {
			tr.started = w.Now
		}
	})
}

func (p *pass) succeeded(w *plan.World, d plan.Decision) {
	switch {
	case d.Step.Creates(plan.TheUpperVolume) && w.Claim != nil:
		p.tracker.noteProgress(w.Since, w.Now)
		p.Placer.Served(volumehelper.GetPersistentVolumeClaimClass(w.Claim))
	case d.Step == plan.RecordFirstHolder, d.Step == plan.RecordHolder, d.Step.Rule().Object == plan.TheUpperVolume && w.Record != nil && w.Record.Source != "":
		p.tracker.wake(interest{plan.TheUpperVolume, cluster.Named(p.name)}, nil) // A clone, or a source, may be waiting for this.
	}
	p.tracker.update(p.name, func(tr *track) {
		tr.NotePatch(d.Patch)
		if _, found := tr.Refusals[d.Step]; found {
			tr.Refusals = maps.Clone(tr.Refusals)
			delete(tr.Refusals, d.Step)
			p.refusals.Forget(refusedStep{p.name, d.Step})
		}
		tr.NoteDone(d.Step)
	})
	if d.Notice != (plan.Notice{}) {
		p.events.Say(p.name, eventFor(w, d.State, d.Notice))
	}
}

// failed notes a write that may have been applied all the same, so that its object is read live before anything else is
// decided. A first conflict needs no read: the write was not applied, and the informer is about to deliver the change.
func (p *pass) failed(w *plan.World, d plan.Decision, err error) {
	rule, failures := d.Step.Rule(), p.queue.Failures(p.name)
	p.tracker.update(p.name, func(tr *track) {
		if !apierrors.IsConflict(err) || failures > 0 {
			tr.doubted |= rule.Object
			if rule.Object == plan.TheLowerClaim {
				tr.attempted = new(cache.MetaObjectToName(d.Claim))
			}
		}
	})
	if failures+1 == failuresWorthAnEvent {
		d = d.Warn(plan.ReasonRequestFailed, "requests keep failing, and are retried: %v: check that both clusters are reachable", err)
		p.events.Hold(p.name, eventFor(w, d.State, d.Notice))
	}
}

// refuse notes a refusal, which is tried again in time if retry is set.
func (p *pass) refuse(w *plan.World, d plan.Decision, message string, retry bool) {
	key := refusedStep{p.name, d.Step}
	r, found := w.Refusals[d.Step]
	if !found || r.Patch != d.Patch {
		r = plan.Refusal{Patch: d.Patch, Since: w.Now}
		p.refusals.Forget(key)
	}
	r.Message, r.RetryAt = message, time.Time{}
	if retry {
		r.RetryAt = p.Clock.Now().Add(p.refusals.When(key))
	}
	all := map[plan.Step]plan.Refusal{}
	maps.Copy(all, w.Refusals)
	all[d.Step] = r
	p.tracker.update(p.name, func(tr *track) { tr.Refusals = all })
}

func (p *pass) forgetRefusals(w *plan.World) {
	for step := range w.Refusals {
		p.refusals.Forget(refusedStep{p.name, step})
	}
	p.tracker.forgetRefusals(p.name)
}
