package snapshot

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
)

// maxSteps is far more than any world needs. It ends a reconcile in which another writer undoes each step.
const maxSteps = 32

func eventKey(name string) string { return "content/" + name }

func (c *Controller) reconcile(ctx context.Context, name string) (_ time.Duration, err error) {
	p := c.newPass(name)
	w, d, err := p.takeSteps(ctx)
	if engine.Refused(err) {
		d, err = p.refused(ctx, w, d, err)
	} else if err != nil {
		return 0, err
	}
	c.setState(name, d.state)
	switch {
	case w == nil || d.state == NotOurs:
		c.events.Forget(eventKey(name))
	case d.notice == plan.Notice{}:
		c.events.Drop(eventKey(name), d.state == Ready)
	default:
		c.events.Hold(eventKey(name), eventFor(w, d.notice))
	}
	// A namespace that is being deleted takes no Event, and may be what waits for the snapshot.
	if key := eventKey(name) + "/itself"; d.state == Releasing && d.notice != (plan.Notice{}) && w != nil && w.user != nil {
		event := eventFor(w, d.notice)
		event.About = contentRef(w.upper.Name, w.upper.UID)
		c.events.Hold(key, event)
	} else {
		c.events.Forget(key)
	}
	if w != nil {
		c.Changed(w.upper.snapshotName())
	}
	return 0, err
}

// refused returns the warning for a step that was refused, and the error to retry on. If the snapshot cannot be taken,
// the content shows that too. Its status then stays as it is until the step succeeds, so the retries write nothing more.
func (p *pass) refused(ctx context.Context, w *world, d decision, err error) (decision, error) {
	refusal := decision{state: d.state}.say(corev1.EventTypeWarning, plan.ReasonRefused, "%v: remove the cause", err)
	if d.step != takeSnapshot {
		return refusal, err
	}
	if status := fail(w, "%s", refusal.notice.Message); status.step != noStep {
		err = errors.Join(err, p.carryOut(ctx, w, status))
	}
	return refusal.in(Failed), err
}

// takeSteps takes steps until there is none. If one lacks its live reads, it makes them and plans again instead.
func (p *pass) takeSteps(ctx context.Context) (w *world, d decision, _ error) {
	for range maxSteps {
		if w = p.gather(); w == nil {
			return nil, decision{}, nil
		}
		if d = next(w); d.step == noStep {
			return w, d, nil
		}
		rule := rules[d.step]
		if missing := rule.reads &^ p.live(w); missing != 0 {
			if err := p.readLive(ctx, w, missing); err != nil {
				return w, d, err
			}
			continue
		}
		klog.FromContext(ctx).V(2).Info("Taking a step", "content", p.name, "step", rule.text)
		if err := p.carryOut(ctx, w, d); err != nil {
			return w, d, fmt.Errorf("cannot %s: %w", rule.text, err)
		}
		if d.notice != (plan.Notice{}) {
			p.events.Say(eventKey(p.name), eventFor(w, d.notice))
		}
		if d.step == letUpperGo || d.step == letUnmarkedGo {
			return w, decision{state: d.state}, nil
		}
	}
	return w, d, fmt.Errorf("still has to %s after %d steps", rules[d.step].text, maxSteps)
}

// carryOut makes a step's request. A write can take long, so a live read vouches for one write only.
func (p *pass) carryOut(ctx context.Context, w *world, d decision) error {
	p.upperView.Forget()
	p.lowerView.Forget()
	p.snapshotView.Forget()
	p.listed = nil
	if d.step == undoRetain || d.step == destroy || d.step == deleteLowerSnapshot && w.destroys() {
		if err := p.lower.MayDestroy(ctx); err != nil {
			return err
		}
	}
	switch rule := rules[d.step]; rule.object {
	case theUpperContent:
		return p.upperView.Write(ctx, rule.verb, d.content, d.patch)
	case theLowerContent:
		return p.lowerView.Write(ctx, rule.verb, d.content, d.patch)
	case theLowerSnapshots:
		return p.snapshotView.Write(ctx, rule.verb, d.snapshot, d.patch)
	}
	return p.lower.EnsureNamespace(ctx, w.record.LowerNamespace, p.Owner)
}

// eventFor puts a notice on the upper snapshot if there is one to tell, and otherwise on the content.
func eventFor(w *world, n plan.Notice) engine.Event {
	about := contentRef(w.upper.Name, w.upper.UID)
	if w.user != nil {
		about.Kind, about.Namespace, about.Name, about.UID = "VolumeSnapshot", w.user.Namespace, w.user.Name, w.user.UID
	}
	return engine.Event{About: about, Type: n.Type, Reason: n.Reason, Message: n.Message}
}

func contentRef(name string, uid types.UID) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: contentResource.GroupVersion().String(), Kind: "VolumeSnapshotContent", Name: name, UID: uid}
}
