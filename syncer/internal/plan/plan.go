package plan

// Next returns the next step for a world.
func Next(w *World) Decision {
	phase := PhaseOf(w)
	switch phase {
	case Paused:
		return planFor[phase](w)
	case Projection:
		return Due(w, orUpgrade(w, planFor[phase](w), upgradeProjection))
	}
	// These concern other lower claims than the volume's own, whatever its phase.
	others := firstOf(w, Unknown, letDuplicatesGo, planStrays)
	if others.Step != NoStep {
		return others
	}
	return Due(w, orUpgrade(w, orOffer(w, phase, planFor[phase](w)), upgrade)).After(others.Recheck)
}

// Due returns d, or what takes its place after a refusal.
func Due(w *World, d Decision) Decision {
	instead, refused := w.UnlessRefused(d)
	if refused && w.Record == nil && d.createsBelow() {
		return cannotServe(w, instead)
	}
	return instead
}

// StateOf returns the state that the volume's own phase gives it, whatever is due about further lower claims and offers.
func StateOf(w *World) State { return planFor[PhaseOf(w)](w).State }
