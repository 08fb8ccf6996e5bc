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

// tally collects the results of a call.
type tally struct {
	results []Result
	errs    []error
}

func (t *tally) add(r Result, err error) {
	r.Err = err
	t.results = append(t.results, r)
	t.fail(err)
}

// fail ignores nil.
func (t *tally) fail(err error) {
	if err != nil {
		t.errs = append(t.errs, err)
	}
}

func (t *tally) done(call string) ([]Result, error) {
	if len(t.errs) > 0 {
		return t.results, fmt.Errorf("%s is incomplete, and can be repeated: %w", call, errors.Join(t.errs...))
	}
	return t.results, nil
}
