package gather

import (
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// World fills in the objects of a world that has its name, its memory and the clusters' IDs.
func (g *Gatherer) World(r *loop.Reader, w *plan.World) {
	l := look{g, r}
	l.world(w)
	if w.Lower != nil && record.Terminating(w.Lower) {
		r.Aside(func() { w.CloneGoingFirst = l.cloneGoingFirst(w) })
	}
	r.SeenDeleted = w.SeenDeleted()
}

func (l look) world(w *plan.World) {
	l.objects(w)
	if w.Claim != nil && (w.Record == nil || w.Lower == nil) {
		l.provisioning(w)
	}
	if w.Claim != nil && w.Lower == nil {
		l.target(w)
	}
	if w.Record == nil && l.lostItsSource(w.Lower) { // The upper claim, which names the source, may have gone too.
		w.Source.State = plan.Gone
	}
	l.sourceOfUnfilled(w)
	if w.MayGiveUpLowerClaim() {
		w.DiskComing, w.DirectoryRetained = l.diskNames(w.Lower), l.directoryRetained(w.Lower)
	} else if w.Lower != nil && w.Lower.Record.NeverHeld() && (plan.PhaseOf(w) == plan.ClaimGone || w.Source.State == plan.Gone) {
		w.DirectoryRetained = l.directoryRetained(w.Lower)
	}
}
