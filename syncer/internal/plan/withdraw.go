package plan

// withdraw deletes a lower claim that has no disk. The provisioner deletes a disk that it finishes afterwards, unless its
// class retains. Under Retain that disk has to stay, and to be found: some drivers give a claim an earlier one's directory.
func withdraw(w *World) Decision {
	if w.diskUnderWay() && (w.Lower.Record.Retain || classRetains(w.LowerClass)) {
		return awaitDiskToKeep(w)
	}
	return dropLowerClaim(w, false)
}

// withdrawAfterALook is withdraw for a reason that lies in other lower claims, which it therefore reads live.
func withdrawAfterALook(w *World) Decision {
	d := withdraw(w)
	if d.Step == DestroyLowerClaim {
		d.Step = DeleteLowerClaim
	}
	return d
}

// letGoUnheld takes the next step towards taking our finalizer off a lower claim that has no upper volume here.
func letGoUnheld(w *World, wanted bool) Decision {
	if w.Shared() && w.Lower.protected() {
		return Resting(Releasing).Warn(ReasonShared,
			"lower claim %s is being deleted, and waits for upper cluster %s: run its syncer, "+
				"or drop that holder if the cluster is gone for good",
			w.Lower.ID().ObjectName(), w.otherHolders())
	}
	strangers := w.Lower.Record.NeverHeld() && w.DiskBound() && !w.DiskMadeForClaim()
	return dropLowerClaim(w, wanted || strangers)
}
