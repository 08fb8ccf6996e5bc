package driver

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
)

// maxRequests is far more than any world needs. It ends a reconcile in which another writer undoes each step.
const maxRequests = 128

// failuresWorthAnEvent is how many reconciles must fail in a row before the user hears of it.
const failuresWorthAnEvent = 6

// Pass is a controller's part in one reconcile.
type Pass interface {
	// Decide gathers a world, and plans. The calls below are about the latest world.
	Decide(*loop.Reader) plan.Decision
	// Take takes a step. send makes its request.
	Take(ctx context.Context, d plan.Decision, send func() error) error
	// About returns the object that gets the Events.
	About(plan.State) corev1.ObjectReference
	// WorthRemembering reports whether a name that is not ours has to be followed all the same.
	WorthRemembering() bool
}

// Reconcile takes steps until there is none, and returns the last decision. It needs the name's lock. With hurry, it reads an
// object again after a conflict, rather than wait for the event that explains that.
func (t *Table[M]) Reconcile(ctx context.Context, name string, p Pass, hurry bool) (plan.Decision, error) {
	e, key := t.begin(name), t.eventPrefix+name
	if e.loop == nil {
		e.loop = &loop.Loop{LastPatch: e.lastPatch}
	}
	r, err := t.takeSteps(ctx, e, p, hurry)
	if e.loop.End(r.Decision); e.loop.Untroubled() {
		e.loop, e.lastPatch = nil, e.loop.LastPatch
	}
	switch {
	case err != nil && t.queue.Failures(name)+1 == failuresWorthAnEvent:
		t.events.Repeat(key, eventFor(p, r.Warn(plan.ReasonRequestFailed,
			"requests keep failing, and are retried: %v: check that both clusters are reachable", err)))
	case err != nil:
	case r.Notice == plan.Notice{}:
		t.events.Drop(key, r.State.Served())
	default:
		t.events.Repeat(key, eventFor(p, r.Decision))
	}
	if err != nil && (r.State == plan.Unknown || e.state > plan.NotOurs) {
		r.State = e.state // A step that failed says little of where things stand.
	}
	if r.Outdated {
		t.queue.AddToBacklog(name)
	}
	if dropped := t.end(e, r.Asked, r.State, err != nil || r.State != plan.NotOurs || r.Recheck > 0 || p.WorthRemembering()); dropped {
		t.events.Forget(key)
	}
	return r.Decision, err
}

// takeSteps plans again after each request, from the server's answer. That takes the place of the event which the
// version cache skips.
func (t *Table[M]) takeSteps(ctx context.Context, e *entry[M], p Pass, hurry bool) (r loop.Request, err error) {
	for range maxRequests {
		switch r = e.loop.Next(t.clusters, t.clock.Now(), p.Decide); {
		case r.Rests():
			return r, nil
		case r.Read:
			err = t.read(ctx, e, r.Key)
		default:
			err = t.write(ctx, e, p, r, hurry)
		}
		if err != nil {
			return r, err
		}
	}
	return r, fmt.Errorf("still has to %s after %d requests", r.Step, maxRequests)
}

func (t *Table[M]) read(ctx context.Context, e *entry[M], key loop.Key) error {
	objects, err := t.clusters.kinds[key.Kind].read(ctx, key)
	if err == nil {
		e.loop.Read(key, objects)
	}
	return err
}

func (t *Table[M]) write(ctx context.Context, e *entry[M], p Pass, r loop.Request, hurry bool) error {
	klog.FromContext(ctx).V(2).Info("Taking a step", "key", e.name, "step", r.Step)
	t.lookAgain(e)
	var answer loop.Object
	k := t.clusters.kinds[r.Kind]
	err := p.Take(ctx, r.Decision, func() (err error) {
		answer, err = k.write(ctx, r.Decision)
		return err
	})
	switch {
	case err == nil:
		if e.loop.Wrote(r, answer); answer != nil {
			t.clusters.Announce(Event{Keys: slices.Concat(k.keysOf(r.Object), k.keysOf(answer)), writer: &e.name})
		}
		if r.Notice != (plan.Notice{}) {
			t.events.Say(t.eventPrefix+e.name, eventFor(p, r.Decision))
		}
	case engine.Refused(err), r.Step.Creates(plan.TheLowerClaim) && apierrors.IsNotFound(err):
		e.loop.Refused(r, err.Error(), t.clock.Now())
	case hurry && apierrors.IsConflict(err):
		e.loop.Doubt(r)
	default:
		// A first conflict needs no read: the write was not applied, and the informer is about to deliver the change.
		if !apierrors.IsConflict(err) || t.queue.Failures(e.name) > 0 {
			e.loop.Doubt(r)
		}
		return fmt.Errorf("%s: %w", r.Step, err)
	}
	return nil
}

func eventFor(p Pass, d plan.Decision) engine.Event {
	return engine.Event{About: p.About(d.State), Type: d.Notice.Type, Reason: d.Notice.Reason, Message: d.Notice.Message}
}
