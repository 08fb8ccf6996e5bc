package syncer

import "time"

// plan returns the next step for a world. It is a pure function, and the process may die after any step: each leaves
// a world from which plan goes on safely, with no memory.
func plan(w *world) decision {
	var d decision
	switch {
	case w.damage != nil:
		return resting(stateLost).warn(reasonDamagedRecord, "%v: nothing is changed until it is restored, or a release that can read it runs", w.damage)
	case w.doubted&^w.live != 0:
		return decision{do: confirm, read: w.doubted &^ w.live}
	case w.busy:
		return resting(stateReleasing)
	case w.projecting():
		d = w.planProjection()
	case w.record == nil:
		d = w.planUnpublished()
	default:
		d = w.planPublished()
	}
	if instead, refused := w.refused(d); refused {
		if w.record == nil && (d.do == createLowerClaim || d.do == createNamespace) {
			return w.cannotServe(instead)
		}
		return instead
	}
	return d
}

// refused reports whether d was refused too recently to try again, and returns the wait that takes its place.
func (w *world) refused(d decision) (decision, bool) {
	r, found := w.refusals[d.do]
	if !found || r.patch != d.patch {
		return d, false
	}
	var wait time.Duration
	if !r.retryAt.IsZero() {
		if wait = r.retryAt.Sub(w.now); wait <= 0 {
			return d, false
		}
	}
	return resting(d.state).after(wait).warn(reasonRefused, "cannot %s: %s: remove the cause, or change the claim", d.do, r.message), true
}

// firstOf returns the first of several independent steps that is due, so that one which is refused does not hold up
// the others.
func (w *world) firstOf(s state, steps ...func() decision) decision {
	idle := resting(s)
	for _, step := range steps {
		d, _ := w.refused(step())
		if d.do != rest {
			return d.in(s)
		}
		if idle = idle.after(d.recheck); idle.notice == (notice{}) {
			idle.notice = d.notice
		}
	}
	return idle
}
