package volume

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// pass is one reconcile of one upper volume, as a driver.Pass.
type pass struct {
	*Controller
	name string
	// unhurried is set for the pass of the one worker that brings volumes up to the present format.
	unhurried bool
	// forPod is the claim of the pod that the host has passed, if that is what began the pass.
	forPod *pvc
	// w is the latest world.
	w *plan.World
}

func (c *Controller) reconciler(unhurried bool) engine.Reconcile {
	return func(ctx context.Context, name string) (time.Duration, error) {
		d, err := (&pass{Controller: c, name: name, unhurried: unhurried}).reconcile(ctx)
		return d.Recheck, err
	}
}

// reconcile needs the volume's lock.
func (p *pass) reconcile(ctx context.Context) (plan.Decision, error) {
	p.reconciles.Add(1)
	d, err := p.tracks.Reconcile(ctx, p.name, p, p.forPod != nil)
	w := p.w
	if graceBegan := p.census.note(w, d.State); graceBegan {
		p.queue.AddAfter(p.name, p.DeleteOrphansAfter)
	}
	if p.Placer.Changed(p.name, w.Claim); d.State == plan.NotOurs {
		p.Placer.Forget(p.name)
	}
	var warnings []warning
	p.tracks.Update(p.name, func(tr *track) {
		if warnings, tr.warnings = ptr.Deref(tr.warnings, nil), nil; err != nil {
			return
		}
		tr.ForPod = tr.ForPod && w.Lower != nil && (w.Volume == nil || w.Lower.Spec.VolumeName == "")
		if d.State.Served() && tr.started != nil {
			p.binds.Add(1)
			p.bindTime.Add(int64(w.Now.Sub(*tr.started)))
		}
		if d.State.Served() {
			tr.started, tr.HandBacks = nil, 0
		}
	})
	for _, x := range warnings {
		p.events.Relay(p.name, x.id, engine.Warning(p.About(plan.Pending), x.reason, "%s", x.message))
	}
	return d, err
}

func (p *pass) Decide(r *loop.Reader) plan.Decision {
	var claim cache.ObjectName
	if p.forPod != nil && p.name == record.ProvisionedName(record.IDOf(p.forPod)) {
		claim = cache.MetaObjectToName(p.forPod)
	}
	w := p.world(r, p.name, claim)
	if w.Claim != nil {
		w.ForPod = w.ForPod || p.forPod != nil && record.IDOf(p.forPod) == record.IDOf(w.Claim)
		w.RoomShownFor = p.Placer.RoomShownFor(volumehelper.GetPersistentVolumeClaimClass(w.Claim))
	}
	p.w, w.Unhurried, w.Pod = w, p.unhurried, p.Placer.PodOf(w.Standing())
	if w.Record == nil {
		w.Progress, w.OrphanSince = p.census.recall(p.name)
		w.OrphanBrake = p.deletionStopped()
	}
	p.tracks.Update(p.name, func(tr *track) {
		if tr.Witness(w); w.ClaimWaits() && tr.started == nil {
			tr.started = new(w.Now)
		}
		tr.ClaimName = cmp.Or(claim, tr.ClaimName)
	})
	return p.Next(r, w)
}

func (p *pass) Take(ctx context.Context, d plan.Decision, send func() error) error {
	if d.Step == plan.HandBack {
		send = func() error { return p.Placer.HandBack(ctx, p.w.Standing(), d) }
	}
	if err := p.askGuard(ctx, d); err != nil {
		return err
	}
	if err := p.callHooks(ctx, p.w, d); err != nil {
		return err
	}
	if err := send(); err != nil {
		return err
	}
	if d.Step.Creates(plan.TheUpperVolume) && p.w.Claim != nil {
		p.census.noteProgress(p.w.Since, p.w.Now)
		p.Placer.Served(volumehelper.GetPersistentVolumeClaimClass(p.w.Claim))
	}
	p.tracks.Update(p.name, func(tr *track) { tr.NoteDone(d.Step) })
	return nil
}

// askGuard asks the lower cluster's guard about the steps that give a claim an empty disk, or take a lower claim away.
func (p *pass) askGuard(ctx context.Context, d plan.Decision) error {
	switch {
	case p.w.GivesNewDisk(d):
		return p.lower.MayProvision(ctx, p.w.Claim.CreationTimestamp.Time)
	case d.MayDestroyDisk():
		return p.lower.MayDestroy(ctx)
	case d.Step.Rule().Verb == record.Delete && d.Step.Rule().Object == plan.TheLowerClaim:
		return p.lower.MayDelete(ctx)
	}
	return nil
}

// About returns the claim if there is one to tell, and otherwise the volume.
func (p *pass) About(s plan.State) corev1.ObjectReference {
	if w := p.w; w.Claim != nil && s != plan.Orphaned && (w.Record == nil || w.InUse()) {
		return *record.IDOf(w.Claim).Ref()
	}
	return record.VolumeRef(p.name, p.w.Volume)
}

func (p *pass) WorthRemembering() bool { return p.w.WorthRemembering() }
