package volume

import (
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// gatherCopies finds the clones that need the lower claim, among those that it records and those in the cache. A claim
// that is being deleted takes on only those that have an upper volume.
func (p *pass) gatherCopies(w *plan.World) {
	var candidates []record.ClaimID
	if w.Lower != nil {
		candidates = slices.Clone(w.Lower.Record.Copies)
	} else if w.DiskRecord != nil {
		candidates = slices.Clone(w.DiskRecord.Copies)
	}
	var awaited []record.ClaimID
	if w.Awaiting = p.unfilledClones(); !w.Shared() {
		for _, clone := range w.Awaiting {
			awaited = append(awaited, clone.LowerClaim)
		}
	}
	found := slices.Clone(awaited)
	if w.Lower != nil && !record.Terminating(w.Lower) {
		for _, clone := range p.clonesOf(w.Lower.ID().ObjectName()) {
			found = append(found, clone.ID())
		}
	}
	for _, id := range found {
		if !slices.Contains(candidates, id) {
			candidates = append(candidates, id)
		}
	}
	w.Copies = p.unfilledOf(candidates, awaited)
	for i, stray := range w.Strays {
		if record.Terminating(stray) {
			w.Strays[i].Copies = p.unfilledOf(stray.Record.Copies, awaited)
		}
	}
}

// unfilledOf returns, in order, the candidates that are unfilled or awaited.
func (p *pass) unfilledOf(candidates, awaited []record.ClaimID) (copies []record.ClaimID) {
	for _, id := range candidates {
		p.await(plan.TheLowerClaim, id.ObjectName())
		clone := p.lowerClaimView.Get(id.ObjectName())
		if clone != nil && clone.UID == id.UID && plan.Unfilled(clone, p.records.OwnLowerClaim(clone, p.Owner)) || slices.Contains(awaited, id) {
			copies = append(copies, id)
		}
	}
	slices.SortFunc(copies, byName)
	return copies
}

func byName(a, b record.ClaimID) int { return strings.Compare(a.Name, b.Name) }

// unfilledClones returns the upper volumes that have yet to be filled from this one.
func (p *pass) unfilledClones() (all []plan.Awaited) {
	for _, clone := range p.upper.UnfilledFrom(p.name) {
		p.await(plan.TheUpperVolume, cluster.Named(clone.Name))
		if clone = p.upper.Volumes.Get(cluster.Named(clone.Name)); clone == nil || record.OwnerOf(clone) != p.Owner {
			continue
		}
		if stored, _ := p.records.UpperVolume(clone); stored != nil && stored.Source == p.name { // Its own reconcile reports a damaged record.
			all = append(all, plan.Awaited{Volume: clone.Name, LowerClaim: stored.LowerClaim})
		}
	}
	slices.SortFunc(all, func(a, b plan.Awaited) int { return byName(a.LowerClaim, b.LowerClaim) })
	return all
}

// clonesOf returns our unfilled lower claims that name a source, from the cache.
func (c *Controller) clonesOf(source cache.ObjectName) (clones []*plan.LowerClaim) {
	for _, claim := range c.lower.Claims.ByIndex(indexUnfilledClones, source.String()) {
		if clone, _ := c.ours(claim); clone != nil && plan.Unfilled(claim, &clone.Record) { // Its own volume's reconcile reports a damaged record.
			clones = append(clones, clone)
		}
	}
	return clones
}

// sourceOf describes the source that a lower claim names.
func (p *pass) sourceOf(w *plan.World, name cache.ObjectName) plan.Source {
	p.await(plan.TheLowerClaim, name)
	source, _ := p.ours(p.lower.Claims.Get(name)) // Its own volume's reconcile reports a damaged record.
	// A source that was offered away before it had recorded the clone is another claim's by now.
	if source == nil || source.Record.Origin == record.OriginOffered &&
		source.Record.UpperClaim.ObjectName() != cache.NewObjectName(w.Claim.Namespace, plan.CloneSourceOf(w.Claim)) {
		return plan.Source{Lower: name}
	}
	return plan.Source{Lower: name, Volume: source.Annotations[record.AnnUpperVolume], Held: slices.Contains(source.Record.Copies, w.Lower.ID()), GivenUp: p.givenUp(source)}
}

// givenUp is plan.Source.GivenUp. Making a clone and withdrawing it both read the upper volume live through the view,
// so a replica with a stale cache does not undo the other's step.
func (p *pass) givenUp(source *plan.LowerClaim) bool {
	if !record.Terminating(source) && !plan.AwaitsFirstPod(source, p.classOf(source)) {
		return false
	}
	volume := cluster.Named(source.Annotations[record.AnnUpperVolume])
	p.await(plan.TheUpperVolume, volume)
	return !source.Serves(p.volumeView.Get(volume))
}

// sourceStalled is plan.World.SourceStalled.
func (p *pass) sourceStalled(clone *plan.LowerClaim) bool {
	name := cache.NewObjectName(clone.Namespace, plan.CloneSourceOf(clone.PersistentVolumeClaim))
	if name.Name == "" {
		return false
	}
	p.await(plan.TheLowerClaim, name)
	source := &plan.LowerClaim{PersistentVolumeClaim: p.lower.Claims.Get(name)} // A provisioner copies it, whoever owns it.
	return source.PersistentVolumeClaim == nil || record.Terminating(source) || plan.AwaitsFirstPod(source, p.classOf(source))
}

// sourceNamed describes the source that an upper claim names. recorded is the upper volume that this was before, if any.
func (p *pass) sourceNamed(name cache.ObjectName, recorded string) plan.Source {
	if recorded != "" {
		p.await(plan.TheUpperVolume, cluster.Named(recorded))
		if volume := p.upper.Volumes.Get(cluster.Named(recorded)); volume != nil {
			if source := p.sourceIn(volume, name); source.Here() {
				return source
			}
		}
	}
	p.await(plan.TheUpperClaim, name)
	claim := p.upper.Claims.Get(name)
	if claim == nil || claim.Spec.VolumeName == "" {
		return plan.Source{Pending: true}
	}
	p.await(plan.TheUpperVolume, cluster.Named(claim.Spec.VolumeName))
	volume := p.upper.Volumes.Get(cluster.Named(claim.Spec.VolumeName))
	if volume == nil || !record.IDOf(claim).Is(volume.Spec.ClaimRef) {
		return plan.Source{Pending: true}
	}
	return p.sourceIn(volume, name)
}

// sourceIn describes the lower claim that an upper volume has for the upper claim of a name.
func (p *pass) sourceIn(volume *pv, name cache.ObjectName) plan.Source {
	if owner := record.OwnerOf(volume); owner != p.Owner {
		return plan.Source{OtherOwner: owner}
	}
	stored, _ := p.records.UpperVolume(volume) // Its own reconcile reports a damaged record.
	if stored == nil {
		return plan.Source{}
	}
	p.await(plan.TheLowerClaim, stored.LowerClaim.ObjectName())
	lower, _ := p.ours(p.lowerClaimView.Get(stored.LowerClaim.ObjectName()))
	lost := volume.Annotations[record.AnnLost] != ""
	if lost || stored.AwaitsFilling() || lower == nil || lower.ID() != stored.LowerClaim || record.Terminating(lower) || p.givenUp(lower) || lower.Record.UpperClaim.ObjectName() != name ||
		!lower.Record.Old() && !lower.Record.Holders.Has(record.HolderOf(p.upper.ID(), volume)) {
		return plan.Source{Pending: true, Lost: lost}
	}
	return plan.Source{Lower: stored.LowerClaim.ObjectName(), Volume: volume.Name}
}
