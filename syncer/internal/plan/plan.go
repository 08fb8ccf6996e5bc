package plan

import "time"

// Next returns the next step for a world.
func Next(w *World) Decision {
	phase := PhaseOf(w)
	if phase == Damaged || phase == DeletePending {
		return phases[phase](w)
	}
	// These concern other lower claims than the volume's own, whatever its phase.
	others := FirstOf(w, Unknown, letDuplicatesGo, planStrays)
	if others.Step != NoStep {
		return Checked(w, others)
	}
	return Checked(w, OrUpgrade(w, orOffer(w, phase, phases[phase](w)), upgrade)).After(others.Recheck)
}

// Checked returns d if it can be taken now. Otherwise it returns the wait after a refusal, or the live reads that d
// needs. The plan is then made again from the answers, so d is taken only if it still follows.
func Checked(w *World, d Decision) Decision {
	if instead, refused := unlessRefused(w, d); refused {
		if rule := d.Step.Rule(); w.Record == nil && rule.Verb == Create && rule.Object&^TheLowerClaim == 0 {
			return cannotServe(w, instead)
		}
		return instead
	}
	missing := d.Step.MissingReads(w)
	if w.repeats(d.Patch) {
		// Another replica may have undone it, and the two would take turns for as long as one has a stale cache.
		missing = (bothUpper | bothLower) &^ w.Live
	}
	if missing != 0 {
		return Decision{Step: ReadLive, Read: missing, State: d.State}
	}
	return d
}

// unlessRefused returns d, or the wait that takes its place if it was refused too recently to try again.
func unlessRefused(w *World, d Decision) (_ Decision, refused bool) {
	r, found := w.Refusals[d.Step]
	if !found || r.Patch != d.Patch {
		return d, false
	}
	var wait time.Duration
	if !r.RetryAt.IsZero() {
		if wait = r.RetryAt.Sub(w.Now); wait <= 0 {
			return d, false
		}
	}
	return Resting(d.State).After(wait).Warn(ReasonRefused, "cannot %s: %s: remove the cause, or change the claim", d.Step, r.Message), true
}

// FirstOf returns the first of several independent steps that is due, so that one which is refused does not hold up
// the others.
func FirstOf(w *World, s State, steps ...func(*World) Decision) Decision {
	idle := Resting(s)
	for _, step := range steps {
		d, _ := unlessRefused(w, step(w))
		if d.Step != NoStep {
			return d.In(s)
		}
		idle = idle.or(d)
	}
	return idle
}

// patienceLeft is the time until the present wait has lasted for Patience.
func (w *World) patienceLeft() time.Duration { return w.Since.Add(w.Patience).Sub(w.Now) }

// waiting says why a claim waits, once it has waited for longer than is usual.
func waiting(w *World, format string, args ...any) Decision {
	if left := w.patienceLeft(); left > 0 {
		return Resting(Pending).After(left)
	}
	return Resting(Pending).After(w.Patience).Tell(ReasonWaiting, format, args...)
}
