package plan

// planWithdrawing lets a deleted lower claim go that no upper volume of ours needs. Its disk follows its policy,
// unless something upstairs may still want it.
func planWithdrawing(w *World) Decision {
	return letGoUnheld(w, w.Lower.Record.Retain || w.wantedAbove())
}
