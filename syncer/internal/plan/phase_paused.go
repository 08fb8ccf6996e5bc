package plan

// planPaused writes nothing while a record cannot be read, or until the informer has shown our delete of the upper volume.
func planPaused(w *World) Decision {
	if w.Damage != nil {
		return Damaged(w.Damage)
	}
	return Resting(Releasing)
}
