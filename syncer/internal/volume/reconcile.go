package volume

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// maxSteps is far more than any world needs. It ends a reconcile in which another writer undoes each step.
const maxSteps = 32

// failuresWorthAnEvent is how many reconciles must fail in a row before the claim's user hears of it.
const failuresWorthAnEvent = 6

// refusedStep is a key of Controller.refusals.
type refusedStep struct {
	volume string
	step   plan.Step
}

func (c *Controller) reconcile(ctx context.Context, name string) (recheck time.Duration, err error) {
	_, d, err := c.newPass(name).reconcile(ctx)
	return d.Recheck, err
}

// upgrade is reconcile for a volume whose turn has come to be brought up to the present format.
func (c *Controller) upgrade(ctx context.Context, name string) (recheck time.Duration, err error) {
	p := c.newPass(name)
	p.unhurried = true
	_, d, err := p.reconcile(ctx)
	return d.Recheck, err
}

// reconcile takes steps until there is none, and returns the last world and decision. It needs the volume's lock.
func (p *pass) reconcile(ctx context.Context) (*plan.World, plan.Decision, error) {
	p.reconciles.Add(1)
	p.tracker.update(p.name, func(tr *track) { tr.touched = false })
	w, d, err := p.takeSteps(ctx)
	p.finish(w, d, err)
	return w, d, err
}

func (p *pass) decide(w *plan.World) plan.Decision {
	switch doubted := p.doubted &^ w.Live; {
	case doubted != 0 && w.Damage == nil:
		return plan.Decision{Step: plan.ReadLive, Read: doubted}
	case p.Projector.Covers(w):
		return p.Projector.Next(w)
	}
	return p.planAroundUnfilled(w)
}

// takeSteps plans again after each step, from the server's answer. That takes the place of the event which the
// version cache skips.
func (p *pass) takeSteps(ctx context.Context) (w *plan.World, d plan.Decision, err error) {
	var written plan.Decision
	for range maxSteps {
		before := w
		if w = p.gather(); before != nil && !lowerClaimDeleted(before) && lowerClaimDeleted(w) {
			// Our finalizer comes off only on live reads of the upper objects that were made after this deletion.
			p.claimView.Forget()
			p.volumeView.Forget()
			w = p.gather()
		}
		p.witness(w)
		switch d = p.decide(w); {
		case d.Step == plan.NoStep:
			return w, d, nil
		case d.Patch != "" && d.Step == written.Step && d.Patch == written.Patch:
			p.refuse(w, d, "the API server accepts the change and then drops it: look for an admission webhook or a disabled feature", false)
			written = plan.Decision{}
			continue
		}
		klog.FromContext(ctx).V(2).Info("Taking a step", "volume", p.name, "step", d.Step)
		err = p.carryOut(ctx, w, d)
		switch {
		case err == nil && d.Step == plan.ReadLive:
		case err == nil:
			written = d
			p.succeeded(w, d)
		case d.Step != plan.ReadLive && engine.Refused(err), d.Step.Creates(plan.TheLowerClaim) && apierrors.IsNotFound(err):
			p.refuse(w, d, err.Error(), true)
		case p.forPod != nil && apierrors.IsConflict(err):
			// A pod waits, so the event that explains the conflict is not waited for.
			p.tracker.update(p.name, func(tr *track) { tr.doubted |= d.Step.Rule().Object })
		default:
			p.failed(w, d, err)
			return w, d, fmt.Errorf("%s: %w", d.Step, err)
		}
	}
	return w, d, fmt.Errorf("still has to %s after %d steps", d.Step, maxSteps)
}

func lowerClaimDeleted(w *plan.World) bool { return w.Lower != nil && record.Terminating(w.Lower) }

// finish reports on a reconcile and files its outcome.
func (p *pass) finish(w *plan.World, d plan.Decision, err error) {
	p.relayWarnings(w)
	p.Placer.Changed(p.name, w.Claim)
	if err != nil {
		// A step that failed says little of where things stand, and the track must stay for the retry.
		state := p.tracker.recall(p.name).state
		if d.State != plan.Unknown && state <= plan.NotOurs {
			state = d.State
		}
		p.tracker.update(p.name, func(tr *track) { tr.touched = true })
		p.tracker.settle(w, state, p.interests)
		return
	}
	if d.Outdated {
		p.queue.AddToBacklog(p.name)
	}
	served := d.State == plan.Bound || d.State == plan.BoundWithoutDisk || d.State == plan.Projected
	if d.Notice == (plan.Notice{}) {
		if p.events.Drop(p.name, served); served && !w.AllocationDropped() {
			p.forgetRefusals(w)
		}
	} else {
		p.events.Hold(p.name, eventFor(w, d.State, d.Notice))
	}
	p.tracker.update(p.name, func(tr *track) {
		tr.touched = tr.touched || d.Recheck > 0 // The track leads to the claim at the next look.
		tr.ForPod = tr.ForPod && w.Lower != nil && (w.Volume == nil || w.Lower.Spec.VolumeName == "")
		if served && !tr.started.IsZero() {
			p.binds.Add(1)
			p.bindTime.Add(int64(w.Now.Sub(tr.started)))
		}
		if served {
			tr.started, tr.HandBacks = time.Time{}, 0
		}
	})
	if dropped := p.tracker.settle(w, d.State, p.interests); dropped {
		p.events.Forget(p.name)
		p.Placer.Forget(p.name)
		p.forgetRefusals(w)
	}
}

// eventFor puts a notice on the claim if there is one to tell, and otherwise on the volume.
func eventFor(w *plan.World, s plan.State, n plan.Notice) engine.Event {
	about := volumeRef(w.Name, w.Volume)
	if w.Claim != nil && s != plan.Orphaned && (w.Record == nil || w.InUse()) {
		about = *record.IDOf(w.Claim).Ref()
	}
	return engine.Event{About: about, Type: n.Type, Reason: n.Reason, Message: n.Message}
}

// volumeRef refers to an upper volume, which need not exist.
func volumeRef(name string, volume *pv) corev1.ObjectReference {
	ref := corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolume", Name: name}
	if volume != nil {
		ref.UID = volume.UID
	}
	return ref
}
