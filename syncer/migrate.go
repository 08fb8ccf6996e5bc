package syncer

import (
	"context"
	"fmt"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/migrate"
)

// PairResult says what Adopt or Retire did, or in a dry run would do, with an upper volume and its lower claim.
// If Skipped and Err are both zero, the pair was adopted or let go.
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
	if err != nil {
		err = fmt.Errorf("syncer: %w", err)
	}
	return all, err
}

// AdoptOptions configure Syncer.Adopt.
type AdoptOptions struct {
	// DryRun lists what would be taken, and writes nothing.
	DryRun bool
}

// Adopt takes over the volumes that tensile-kube made from this lower cluster, which must no longer be running.
// It takes a pair only if names, volumes and claim references agree in both clusters, and changes metadata alone.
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
}

// Retire lets go of the lower cluster and keeps every disk. It stops Run, sets the upper volumes and the lower volumes
// to Retain, and takes our finalizer and marks off everything. It deletes nothing. Stop other replicas first.
// A lower claim that another upper cluster holds too stays marked for that one.
//
// If the lower cluster is unreachable, the upper volumes are still let go, and the error says so. If the clusters and
// the owner do not belong together, nothing is changed. Retire reads both clusters live and can be repeated. The results are valid beside an error.
func (s *Syncer) Retire(ctx context.Context, options RetireOptions) ([]PairResult, error) {
	if !options.DryRun {
		if err := s.stopRun(ctx); err != nil {
			return nil, fmt.Errorf("syncer: stop before retiring: %w", err)
		}
	}
	return pairResults(s.pair.Retire(ctx, options.DryRun))
}
