package syncer

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/tandem/tandem/versioncache"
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

// inventory is a live listing of one cluster, for the calls that work without informers.
type inventory struct {
	id      types.UID
	claims  map[cache.ObjectName]*pvc
	volumes map[cache.ObjectName]*pv
}

func (s *Syncer) survey(ctx context.Context, c Cluster) (inventory, error) {
	api := c.Client.CoreV1()
	claims, claimsErr := listAll[*pvc](ctx, &s.counters, metav1.ListOptions{}, api.PersistentVolumeClaims(c.Namespace).List)
	volumes, volumesErr := listAll[*pv](ctx, &s.counters, metav1.ListOptions{}, api.PersistentVolumes().List)
	// A list needs no permission beyond the informer's.
	system, systemErr := listAll[metav1.Object](ctx, &s.counters, metav1.ListOptions{FieldSelector: "metadata.name=" + metav1.NamespaceSystem}, api.Namespaces().List)
	found := inventory{claims: claims, volumes: volumes}
	if namespace := system[clusterScoped(metav1.NamespaceSystem)]; namespace != nil {
		found.id = namespace.GetUID()
	}
	return found, errors.Join(claimsErr, volumesErr, systemErr)
}

func listAll[T metav1.Object, L runtime.Object](ctx context.Context, c *counters, options metav1.ListOptions,
	list func(context.Context, metav1.ListOptions) (L, error)) (map[cache.ObjectName]T, error) {
	all := map[cache.ObjectName]T{}
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		c.reads.Add(1)
		return list(ctx, options)
	}).EachListItem(ctx, options, func(item runtime.Object) error {
		obj := item.(T)
		all[cache.MetaObjectToName(obj)] = obj
		return nil
	})
	if err != nil {
		c.errors.Add(1)
	}
	return all, err
}

// applyPatch carries out a patch outside a reconcile. Its event is delivered, for a Run that has to take it from there.
func applyPatch[T apiObject](ctx context.Context, k *kind[T], obj T, d decision) error {
	if d.do == rest {
		return nil
	}
	if _, err := k.patch(ctx, obj, d.patch, versioncache.Deliver); err != nil {
		return fmt.Errorf("patch %s: %w", cache.MetaObjectToName(obj), err)
	}
	return nil
}

// tally collects the results of a call in which one volume's failure does not stop the others.
type tally struct {
	results []PairResult
	errs    []error
}

func (t *tally) add(r PairResult, err error) {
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

func (t *tally) done(call string) ([]PairResult, error) {
	if len(t.errs) > 0 {
		return t.results, fmt.Errorf("syncer: %s is incomplete, and can be repeated: %w", call, errors.Join(t.errs...))
	}
	return t.results, nil
}
