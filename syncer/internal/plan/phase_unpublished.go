package plan

import "github.com/tandem/tandem/syncer/internal/record"

// planUnpublished makes the upper volume for a claim that waits for it.
func planUnpublished(w *World) Decision {
	if record.Terminating(w.Claim) {
		return Resting(Pending)
	}
	if w.StaticMatch {
		// Of two volumes that name a claim the binder takes either, and releases the other.
		return Resting(Pending).After(w.Waits.Poll)
	}
	d, turn := publishWhenReady(w), firstOf(w, Pending, renewTurn)
	if d.Step == NoStep && turn.Step != NoStep {
		return turn
	}
	return d.After(turn.Recheck)
}

// renewTurn keeps another syncer from taking a claim whose disk is slow, and making a second one.
func renewTurn(w *World) Decision {
	owner, since := record.ServerOf(w.Claim)
	if owner != w.Owner || !w.diskUnderWay() {
		return Decision{}
	}
	if left := since.Add(w.turnFrom(since) * 3 / 4).Sub(w.Now); left > 0 {
		return Decision{}.After(left)
	}
	return Edit(RenewTurn, w.Claim, func(c *pvc) { record.SetServer(c, w.Owner, w.Now) })
}
