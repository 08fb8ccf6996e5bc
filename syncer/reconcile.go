package syncer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
)

// maxSteps is far more than any world needs. It ends a reconcile in which another writer undoes each step.
const maxSteps = 32

// failuresWorthAnEvent is how many requests must fail in a row before the claim's user hears of it.
const failuresWorthAnEvent = 6

func (s *Syncer) work(ctx context.Context) {
	for {
		name, shutdown := s.queue.Get()
		if shutdown {
			return
		}
		if ctx.Err() == nil {
			_, _, _ = s.reconcile(ctx, name, nil) // It has logged its error and queued a retry.
		}
		s.queue.Done(name)
	}
}

// reconcile takes steps for one upper volume until there is none, and returns the last world and decision.
// note, if not nil, changes the track first.
func (s *Syncer) reconcile(ctx context.Context, name string, note func(*track)) (*world, decision, error) {
	unlock, err := s.tracker.lock(ctx, name)
	if err != nil {
		return nil, decision{}, err
	}
	defer unlock()
	if note != nil {
		s.tracker.update(name, note)
	}
	s.counters.reconciles.Add(1)

	p := s.newPass(name)
	w, d, err := p.run(ctx)
	p.finish(w, d, err)
	switch {
	case err == nil:
		s.queue.Forget(name)
		if d.recheck > 0 {
			s.queue.AddAfter(name, d.recheck)
		}
	case ctx.Err() != nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err):
		klog.FromContext(ctx).V(3).Info("Step was overtaken", "volume", name, "err", err)
		s.queue.AddRateLimited(name)
	default:
		klog.FromContext(ctx).Error(err, "Step failed, and will be retried", "volume", name)
		s.queue.AddRateLimited(name)
	}
	return w, d, err
}

// run plans again after each step, from the server's answer. That takes the place of the event which the version
// cache skips.
func (p *pass) run(ctx context.Context) (w *world, d decision, err error) {
	var written decision
	for range maxSteps {
		w = p.gather()
		p.witness(w)
		d = plan(w)
		switch {
		case d.do == rest:
			return w, d, nil
		case d.patch != "" && d.do == written.do && d.patch == written.patch:
			p.refuse(w, d, "the API server accepts the change and then drops it: look for an admission webhook or a disabled feature", false)
			written = decision{}
			continue
		}
		klog.FromContext(ctx).V(2).Info("Taking a step", "volume", p.name, "step", d.do)
		err = p.carryOut(ctx, w, d)
		switch {
		case err == nil && d.do == confirm:
		case err == nil:
			written = d
			p.succeeded(w, d)
		case d.do != confirm && isRefusal(d.do, err):
			p.refuse(w, d, err.Error(), true)
		default:
			p.failed(w, d, err)
			return w, d, fmt.Errorf("%s: %w", d.do, err)
		}
	}
	return w, d, fmt.Errorf("still has to %s after %d steps", d.do, maxSteps)
}

// witness adds what a world shows to the memory.
func (p *pass) witness(w *world) {
	waits := w.claim != nil && w.claim.Status.Phase != corev1.ClaimBound && (w.record != nil && w.inUse() || w.record == nil && w.wantedHere())
	p.tracker.update(p.name, func(tr *track) {
		if tr.doubted &^= w.live; tr.doubted&theLowerClaim == 0 {
			tr.attempted = nil
		}
		tr.sawPublished = tr.sawPublished || w.record != nil
		tr.sawOrphaned = tr.sawOrphaned && (w.record == nil || !w.inUse())
		if w.record != nil && w.record.LowerClaim.UID == tr.made {
			tr.made = ""
		}
		tr.since = time.Time{}
		if waits || w.claim != nil && w.lower == nil && w.volume != nil {
			tr.since = w.since
		}
		if waits && tr.started.IsZero() {
			tr.started = w.now
		}
	})
}

func (p *pass) succeeded(w *world, d decision) {
	if d.do == publish {
		p.tracker.noteProgress(w.since, w.now)
	}
	p.tracker.update(p.name, func(tr *track) {
		if _, found := tr.refusals[d.do]; found {
			tr.refusals = maps.Clone(tr.refusals)
			delete(tr.refusals, d.do)
		}
		switch d.do {
		case handBack:
			tr.handBacks, tr.since = min(tr.handBacks, math.MaxUint8-1)+1, time.Time{}
		case createLowerClaim:
			tr.failing, tr.made = false, p.lowerClaimView.get(idOf(d.claim).name()).UID
		case deleteLowerClaim:
			tr.withdrew, tr.dropped = true, true
		}
	})
	p.report(w, d.state, d.notice)
}

// failed has the object read live before anything else is decided, since the write may have been applied. A first
// conflict was not, and the event that explains it is on its way.
func (p *pass) failed(w *world, d decision, err error) {
	p.tracker.update(p.name, func(tr *track) {
		if !apierrors.IsConflict(err) || tr.failures > 0 {
			tr.doubted |= d.do.object()
			if d.do.object() == theLowerClaim {
				name := idOf(d.claim).name()
				tr.attempted = &name
			}
		}
		tr.withdrew = tr.withdrew || d.do == deleteLowerClaim
		tr.failures = min(tr.failures, math.MaxUint8-1) + 1
	})
	if w.failures+1 == failuresWorthAnEvent {
		p.report(w, d.state, decision{}.warn(reasonRequestFailed, "requests keep failing, and are retried: %v: check that both clusters are reachable", err).notice)
	}
}

// isRefusal tells an answer that the same request will get again from a race or an outage.
func isRefusal(do action, err error) bool {
	return errors.As(err, new(hookError)) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || do == createLowerClaim && apierrors.IsNotFound(err)
}

// refuse notes a refusal, which is tried again in time if retry is set: a quota can be raised, or a policy changed.
func (p *pass) refuse(w *world, d decision, message string, retry bool) {
	r := w.refusals[d.do]
	if r.tries == 0 || r.patch != d.patch {
		r = refusal{patch: d.patch, since: w.now}
	}
	r.message, r.retryAt = message, time.Time{}
	if retry {
		r.retryAt = p.options.Clock.Now().Add(time.Second << min(r.tries, 7))
	}
	r.tries++
	all := refusals{}
	maps.Copy(all, w.refusals)
	all[d.do] = r
	p.tracker.update(p.name, func(tr *track) { tr.refusals = all })
}

// finish reports on a reconcile and files its outcome.
func (p *pass) finish(w *world, d decision, err error) {
	p.relayWarnings(w)
	if err != nil {
		// A step that failed says little of where things stand, and the track must stay for the retry.
		state := p.tracker.recall(p.name).state
		if d.state != stateUnknown && state <= stateNone {
			state = d.state
		}
		p.tracker.update(p.name, func(tr *track) { tr.touched = true })
		p.tracker.settle(w, state, p.interests)
		return
	}
	p.report(w, d.state, d.notice)
	p.tracker.update(p.name, func(tr *track) {
		tr.failures, tr.forPod = 0, tr.forPod && w.lower != nil && w.volume == nil
		tr.sawOrphaned = tr.sawOrphaned || d.state == stateOrphan && w.volume == nil
		if d.state != stateBound && d.state != stateProjected {
			return
		}
		if !tr.started.IsZero() {
			p.counters.binds.Add(1)
			p.counters.bindTime.Add(int64(w.now.Sub(tr.started)))
		}
		tr.started, tr.handBacks = time.Time{}, 0
		if d.notice == (notice{}) {
			tr.refusals = nil
			tr.reports = tr.reports.afterRecovery()
		}
	})
	p.tracker.settle(w, d.state, p.interests)
}
