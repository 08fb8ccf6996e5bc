package syncer

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/migrate"
)

// PairResult says what Adopt, Retire or Reinstate did, or in a dry run would do, with an upper volume and its lower
// claim. If Skipped and Err are both zero, the pair was taken or let go.
type PairResult struct {
	// UpperVolume and LowerClaim name the pair. Either is zero if it was not found.
	UpperVolume string
	LowerClaim  cache.ObjectName
	// Skipped is why the pair was left as it is.
	Skipped string
	// Err is a write that failed. Repeating the call tries it again.
	Err error
}

func pairResults(results []migrate.Result, err error) (all []PairResult, _ error) {
	for _, r := range results {
		all = append(all, PairResult(r))
	}
	return all, prefixed(err)
}

// AdoptOptions configure Syncer.Adopt.
type AdoptOptions struct {
	// DryRun lists what would be taken, and writes nothing.
	DryRun bool
}

// Adopt takes over the volumes that tensile-kube made from this lower cluster, which must no longer be running.
// It takes a pair only if names, volumes and claim references agree in both clusters, and changes metadata alone.
// A lower claim that another upper cluster has adopted under the same owner gets this one as a second holder.
//
// Adopt reads both clusters live, so it works before Run as well as beside it, and it can be repeated. The results
// list every object with tensile-kube's mark that is not ours yet, and are valid beside an error.
func (s *Syncer) Adopt(ctx context.Context, options AdoptOptions) ([]PairResult, error) {
	return pairResults(s.pair.Adopt(ctx, options.DryRun))
}

// RetireOptions configure Syncer.Retire.
type RetireOptions struct {
	// DryRun lists what would be let go. It writes nothing, and leaves Run running.
	DryRun bool
	// LowerClusterIsGone says that a lower cluster which does not answer never will. The upper volumes then lose our
	// finalizer, though the error says that their disks are not set to Retain.
	LowerClusterIsGone bool
}

// Retire lets go of the lower cluster and keeps every disk and snapshot. It stops Run, sets the upper volumes and the
// lower volumes to Retain, and takes our finalizer and marks off everything. It deletes only the capacity and
// placeholders that the options ask for. Stop other replicas first. A lower claim that another upper cluster holds too
// stays marked for that one.
//
// If the lower cluster is unreachable, the upper volumes are still let go, but keep our finalizer, and the error says so.
// If the clusters and the owner do not belong together, nothing is changed. Retire reads both clusters live and can be
// repeated. The results are valid beside an error.
func (s *Syncer) Retire(ctx context.Context, options RetireOptions) ([]PairResult, error) {
	if !options.DryRun {
		if err := s.stopRun(ctx); err != nil {
			return nil, fmt.Errorf("syncer: stop before retiring: %w", err)
		}
	}
	return pairResults(s.pair.Retire(ctx, options.DryRun, options.LowerClusterIsGone, s.retirements()))
}

// ReinstateOptions configure Syncer.Reinstate.
type ReinstateOptions struct {
	// DryRun lists what would be taken back, and writes nothing.
	DryRun bool
}

// Reinstate undoes Retire: it takes back each volume that this owner let go of, if its disk is still the recorded one
// and nobody else has it. Both reclaim policies stay Retain. To take back one claim alone, see OfferAnnotation.
//
// Reinstate reads both clusters live, so it works before Run as well as beside it, and it can be repeated. The results
// are valid beside an error.
func (s *Syncer) Reinstate(ctx context.Context, options ReinstateOptions) ([]PairResult, error) {
	results, err := s.pair.Reinstate(ctx, options.DryRun)
	if err == nil && !options.DryRun && s.snapshots != nil {
		err = s.snapshots.Reinstate(ctx)
	}
	return pairResults(results, err)
}

// DropHolderOptions configure Syncer.DropHolder.
type DropHolderOptions struct {
	// UpperCluster is the ID of the cluster that is gone: the UID that its kube-system had. Without it, the call is a
	// dry run that lists what each cluster holds, but for the upper cluster if that answers.
	UpperCluster types.UID
	// Destroy names the lower volumes to delete, with their data. Take them from the results of an earlier call. If one
	// is not Destroyable, or there is a Doubt, the call fails and changes nothing. By default every disk is kept.
	Destroy []string
}

// DropResult says what DropHolder did, or in a dry run would do, with one thing that a cluster holds.
type DropResult struct {
	// UpperCluster is the holder's ID.
	UpperCluster types.UID
	UpperVolume  string
	// LowerClaim is zero if only a retained disk is left, and LowerVolume is empty if there is no disk.
	LowerClaim  cache.ObjectName
	LowerVolume string
	// Destroyable is set if the disk has no other holder, and neither cluster said Retain.
	Destroyable bool
	// Destroys is set if the disk is deleted, because DropHolderOptions.Destroy names it.
	Destroys bool
	// Doubt is why that cluster may still be in use. Show it to the person who decides.
	Doubt string
	// Skipped is why the lower claim was left as it is.
	Skipped string
	// Err is a request that failed. Repeating the call tries it again.
	Err error
}

// DropHolder lets go of what an upper cluster that is gone for good has left below, and keeps every disk and snapshot.
// A lower claim that another cluster holds too only loses that holder. Any other is deleted, once its disk is set to
// Retain. One is skipped if this Syncer's upper cluster answers, and has its volume or a claim that waits for it.
// Orphans and SnapshotOrphans list what is kept. Should the cluster come back, its syncer binds the disks again.
//
// This Syncer's upper cluster need not be reachable, but an outage looks the same: see DropResult.Doubt. If it answers
// within ten seconds, its own ID is an error, and so is a refusal to tell that ID.
//
// DropHolder reads both clusters live and can be repeated. The results are valid beside an error.
func (s *Syncer) DropHolder(ctx context.Context, options DropHolderOptions) (all []DropResult, _ error) {
	results, err := s.pair.DropHolder(ctx, options.UpperCluster, options.Destroy)
	if err == nil && options.UpperCluster != "" && s.snapshots != nil {
		err = s.snapshots.DropHolder(ctx, options.UpperCluster)
	}
	for _, r := range results {
		all = append(all, DropResult(r))
	}
	return all, prefixed(err)
}
