package plan

import "time"

// Attempts is the time, and the steps that were refused before it.
type Attempts struct {
	Now time.Time
	// Refusals is never changed in place, so that worlds can share it.
	Refusals map[Step]Refusal
}

// Refusal is an answer that says a request is wrong, rather than unlucky.
type Refusal struct {
	// Patch is the refused change. Another change for the same purpose is tried at once.
	Patch   string
	Message string
	Since   time.Time
	// RetryAt is zero for a write that was accepted and changed nothing, which it is no use to repeat.
	RetryAt time.Time
	// Backoff is the wait that ends at RetryAt.
	Backoff time.Duration
}

// UnlessRefused returns d, or the wait that takes its place if it was refused too recently to try again.
func (a Attempts) UnlessRefused(d Decision) (_ Decision, refused bool) {
	r, found := a.Refusals[d.Step]
	retryDue := !r.RetryAt.IsZero() && !r.RetryAt.After(a.Now)
	if !found || r.Patch != d.Patch || retryDue {
		return d, false
	}
	wayOut := "remove the cause, or change the claim"
	if d.Step.Rule().Object&snapshotObjects != 0 {
		wayOut = "remove the cause"
	}
	return Resting(d.State).After(r.RetryAt.Sub(a.Now)).Warn(ReasonRefused, "cannot %s: %s: %s", d.Step, r.Message, wayOut), true
}

// firstOf returns the first of several independent steps that is due, so that one which is refused does not hold up
// the others.
func firstOf(w *World, s State, steps ...func(*World) Decision) Decision {
	idle := Resting(s)
	for _, step := range steps {
		d, _ := w.UnlessRefused(step(w))
		if d.Step != NoStep {
			return d.In(s)
		}
		idle = idle.or(d)
	}
	return idle
}
