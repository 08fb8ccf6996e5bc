package snapshot

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
)

// pass is one reconcile of one upper content, as a driver.Pass.
type pass struct {
	*Controller
	name string
	// w is the latest world. It is nil unless there is a content of the stand-in's.
	w *world
}

func (c *Controller) reconcile(ctx context.Context, name string) (time.Duration, error) {
	p := &pass{Controller: c, name: name}
	d, err := c.table.Reconcile(ctx, name, p, false)
	// A namespace that is being deleted takes no Event, and may be what waits for the snapshot.
	if key := "content/" + name + "/itself"; err == nil && d.State == plan.Releasing && d.Notice != (plan.Notice{}) && p.w.user != nil {
		c.events.Repeat(key, engine.Event{About: p.contentRef(), Type: d.Notice.Type, Reason: d.Notice.Reason, Message: d.Notice.Message})
	} else if err == nil {
		c.events.Forget(key)
	}
	return d.Recheck, err
}

func (p *pass) Decide(r *loop.Reader) plan.Decision {
	if p.w = p.gather(r, p.name); p.w == nil {
		return plan.Resting(plan.NotOurs)
	}
	return next(p.w)
}

func (p *pass) Take(ctx context.Context, d plan.Decision, send func() error) error {
	if d.Step == plan.RestoreContentPolicy || d.Step == plan.DestroyContent || d.Step == plan.DeleteLowerSnapshot && p.w.destroys() {
		if err := p.lower.MayDestroy(ctx); err != nil {
			return err
		}
	}
	if err := p.checkClass(ctx, p.w, d); err != nil {
		return err
	}
	return send()
}

// About returns the upper snapshot if there is one to tell, and otherwise the content.
func (p *pass) About(plan.State) corev1.ObjectReference {
	about := p.contentRef()
	if p.w != nil && p.w.user != nil {
		about.Kind, about.Namespace, about.Name, about.UID = "VolumeSnapshot", p.w.user.Namespace, p.w.user.Name, p.w.user.UID
	}
	return about
}

func (p *pass) contentRef() corev1.ObjectReference {
	ref := corev1.ObjectReference{APIVersion: contentResource.GroupVersion().String(), Kind: "VolumeSnapshotContent", Name: p.name}
	if p.w != nil {
		ref.UID = p.w.upper.UID
	}
	return ref
}

// WorthRemembering holds for any content of the stand-in's: its volume may yet turn out to be ours.
func (p *pass) WorthRemembering() bool { return p.w != nil }
