package snapshot

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// need says whether an upper content keeps its data from being destroyed. Only a content with a need
// is a holder, and has a lower snapshot.
type need uint8

const (
	// noNeed is for a content whose snapshot has gone, or was made by a backup tool for a restore that is filled.
	noNeed need = iota
	// needsForNow ends by itself, so a deletion of the data waits for that.
	needsForNow
	// needsForGood is for a content that a user's snapshot is bound to.
	needsForGood
)

// restoreGrace is how long a new content counts as needed without its snapshot, and a backup tool's snapshot without its claim.
// A restore creates the three one after the other.
const restoreGrace = time.Hour

// needOf returns a content's need and, if time alone will end that, for how much longer it lasts. user is the snapshot that the
// content names, or nil.
func needOf(r *loop.Reader, upper *content, user *volumeSnapshot) (_ need, left time.Duration) {
	forAWhile := func(created metav1.Time) (need, time.Duration) {
		if left := created.Add(restoreGrace).Sub(r.Now); left > 0 {
			return needsForNow, left
		}
		return noNeed, 0
	}
	beingBound := user != nil && upper.Spec.Ref.UID == "" && user.Spec.Source.Content == upper.Name
	switch bound := upper.boundTo(user) || beingBound; {
	case record.Terminating(upper) && upper.asked():
		return noNeed, 0
	case !bound && upper.Spec.Ref.UID == "":
		return forAWhile(upper.CreationTimestamp)
	case !bound:
		return noNeed, 0
	case record.Terminating(user):
		return needsForNow, 0
	case !madeForARestore(user) || upper.Spec.Policy != policyRetain:
		return needsForGood, 0
	}
	claims := loop.Find[*pvc](r, plan.TheUpperClaim, gather.RestoredFrom(cache.MetaObjectToName(user)))
	if live, listed := loop.List[*pvc](r, plan.TheUpperClaim, user.Namespace); listed { // The watch may lack a new restore.
		claims = slices.DeleteFunc(live, func(claim *pvc) bool { return plan.SnapshotSourceOf(claim) != user.Name })
	}
	switch {
	case slices.ContainsFunc(claims, func(claim *pvc) bool { return claim.Spec.VolumeName == "" }):
		return needsForNow, 0
	case slices.ContainsFunc(claims, func(claim *pvc) bool { return !claim.CreationTimestamp.Before(&user.CreationTimestamp) }):
		return noNeed, 0
	}
	return forAWhile(user.CreationTimestamp)
}

// madeForARestore does not go by the label alone. A restored PVC has it too, and tools copy a PVC's labels to its snapshots.
func madeForARestore(s *volumeSnapshot) bool {
	return s.Labels[record.LabelVeleroRestore] != "" && s.Spec.Source.Content != ""
}

// gatherOthers says what the other upper contents of the data mean for the release of this one.
func gatherOthers(r *loop.Reader, w *world) {
	needOfOther := func(other *content) need {
		// The watch of snapshots can lag behind that of contents, so only a live read shows that one has gone.
		n, _ := needOf(r, other, loop.Get[*volumeSnapshot](r, plan.TheUpperSnapshot, other.snapshotName()))
		return n
	}
	for _, holder := range slices.DeleteFunc(slices.Clone(w.holders()), w.sameName) {
		other := loop.Peek[*content](r, plan.TheUpperContent, cluster.Named(holder.Name))
		switch {
		case holder.Cluster != w.upperCluster, other == nil || other.UID != holder.UID:
			w.keptByOthers = true // Its snapshot may exist, for all that we can see.
		case other.unwanted(), needOfOther(other) == needsForGood:
			w.keptByOthers = true // Of two that ask for the data's end, the last to go sees to it.
		default:
			w.awaited = other.Name // It will leave the holders.
		}
	}
	for _, other := range loop.Find[*content](r, plan.TheUpperContent, withDataIn(w.lower.Name)) {
		served := other.Spec.Driver == record.StandInDriver && other.Annotations[record.AnnRetiredBy] == ""
		if served && other.handle() == w.lowerHandle() && needOfOther(other) != noNeed {
			w.awaited = max(w.awaited, other.Name) // It is a holder, or is about to become one.
		}
	}
}
