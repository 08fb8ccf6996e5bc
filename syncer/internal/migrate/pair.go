package migrate

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// Pair is the two clusters, and what syncer.Options says of them.
type Pair struct {
	*plan.Settings
	Upper, Lower *cluster.Cluster
	Records      *record.Reader
}

// Result is syncer.PairResult.
type Result struct {
	UpperVolume string
	LowerClaim  cache.ObjectName
	Skipped     string
	Err         error
}

// call is one call of Adopt, Retire, Reinstate or DropHolder: what it has listed, and what has come of it so far.
type call struct {
	*Pair
	dryRun       bool
	upper, lower cluster.Inventory
	results      []Result
	errs         []error
}

// begin lists both clusters.
func (p *Pair) begin(ctx context.Context, dryRun bool) (*call, error) {
	upper, upperErr := p.Upper.Survey(ctx)
	lower, lowerErr := p.Lower.Survey(ctx)
	return &call{Pair: p, dryRun: dryRun, upper: upper, lower: lower}, errors.Join(upperErr, lowerErr)
}

func (c *call) add(r Result) {
	c.results = append(c.results, r)
	c.fail(r.Err)
}

// fail ignores nil.
func (c *call) fail(err error) {
	if err != nil {
		c.errs = append(c.errs, err)
	}
}

func (c *call) incomplete(what string) error {
	if len(c.errs) == 0 {
		return nil
	}
	return fmt.Errorf("%s is incomplete, and can be repeated: %w", what, errors.Join(c.errs...))
}

// edit patches an object, unless the change changes nothing. Its event is delivered, for a controller that has to take
// it from there.
func edit[T interface {
	record.Patchable[T]
	cluster.Object
}](ctx context.Context, dryRun bool, kind *cluster.Kind[T], obj T, change func(T)) error {
	if patch := record.Diff(obj, change); patch != "" && !dryRun {
		if _, err := kind.Patch(ctx, obj, patch, cluster.Deliver); err != nil {
			return fmt.Errorf("patch %s: %w", cache.MetaObjectToName(obj), err)
		}
	}
	return nil
}

// claimRecord returns the record of a lower claim that is ours, or nil. The controller reports a damaged one.
func (p *Pair) claimRecord(claim *pvc) *record.LowerClaim {
	return p.Records.OwnLowerClaim(claim, p.Owner)
}

// servesAnother reports whether a lower claim has the marks of another owner, or for another upper volume.
func (p *Pair) servesAnother(claim *pvc, volume *pv) bool {
	owner := record.OwnerOf(claim)
	return owner != "" && (owner != p.Owner || claim.Annotations[record.AnnUpperVolume] != volume.Name)
}
