package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"
)

// ErrStartAfresh says that what the informers hold is no longer this cluster's past.
var ErrStartAfresh = errors.New("start afresh, with new informers and a new Syncer")

// stuckAfter is how long an informer may go on showing a version of an object that the server no longer has.
const stuckAfter = 20 * time.Second

// Checker compares a cluster with what its informers have shown. It is safe for concurrent use.
type Checker struct {
	cluster *Cluster
	id      types.UID

	mu              sync.Mutex
	claims, volumes witness
	// verdict wraps ErrStartAfresh. It stays, because a revision that has gone back catches up again.
	verdict error
}

// witness is a cached object that the server was found not to have, and since when.
type witness struct {
	object metav1.Object
	since  time.Time
}

// NewChecker notes which cluster this is. The caches must have synced.
func (c *Cluster) NewChecker() *Checker { return &Checker{cluster: c, id: c.ID()} }

// Check makes three lists of one object each, which need no permission beyond the informers'.
func (k *Checker) Check(ctx context.Context) error {
	c, api := k.cluster, k.cluster.Client.CoreV1()
	id, err := c.ReadID(ctx)
	if err == nil && id != k.id {
		err = fmt.Errorf("it is another than at the start, as the UID of kube-system is %q and was %q: %w", id, k.id, ErrStartAfresh)
	}
	if err == nil {
		err = k.compare(ctx, "claims", c.informers.Claims, &k.claims, func(ctx context.Context, namespace string, o metav1.ListOptions) (runtime.Object, error) {
			return api.PersistentVolumeClaims(cmp.Or(namespace, c.Namespace)).List(ctx, o)
		})
	}
	if err == nil {
		err = k.compare(ctx, "volumes", c.informers.Volumes, &k.volumes, func(ctx context.Context, _ string, o metav1.ListOptions) (runtime.Object, error) {
			return api.PersistentVolumes().List(ctx, o)
		})
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.verdict == nil && errors.Is(err, ErrStartAfresh) {
		k.verdict = err
	}
	return cmp.Or(k.verdict, err)
}

// compare asks for the informer's newest object. After a restore of etcd the server's revision is behind the informer's.
// Once it has caught up, that object is the one most likely to come from the time that was undone.
func (k *Checker) compare(ctx context.Context, kind string, informer cache.SharedIndexInformer, suspect *witness,
	list func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error)) error {
	k.mu.Lock()
	before := *suspect
	k.mu.Unlock()
	revision, cached := informer.LastSyncResourceVersion(), pickWitness(informer.GetStore(), before.object)

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	k.cluster.counters.Reads.Add(1)
	answer, err := list(ctx, cached.GetNamespace(), metav1.ListOptions{FieldSelector: "metadata.name=" + cached.GetName()})
	if err != nil {
		k.cluster.counters.Errors.Add(1)
		return fmt.Errorf("list %s: %w", kind, err)
	}
	var live metav1.Object = &metav1.ObjectMeta{}
	items, _ := meta.ExtractList(answer) // It is a typed list.
	for _, item := range items {
		if obj := item.(metav1.Object); obj.GetName() == cached.GetName() { // client-go's fake ignores the selector.
			live = obj
		}
	}
	var now witness
	switch present := answer.(metav1.ListInterface).GetResourceVersion(); {
	case older(present, revision):
		return fmt.Errorf("it has gone back in time, from revision %s to %s: %w", revision, present, ErrStartAfresh)
	case older(live.GetResourceVersion(), cached.GetResourceVersion()):
		return fmt.Errorf("it has gone back in time, to an earlier version of %s: %w", cache.MetaObjectToName(cached), ErrStartAfresh)
	case live.GetResourceVersion() == cached.GetResourceVersion():
	case cached != before.object:
		now = witness{cached, k.cluster.clock.Now()}
	case k.cluster.clock.Since(before.since) < stuckAfter:
		now = before
	default:
		return fmt.Errorf("its informer of %s has not followed a change of %s for %s: %w", kind, cache.MetaObjectToName(cached), stuckAfter, ErrStartAfresh)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	*suspect = now
	return nil
}

// pickWitness returns the suspect while the store still has it, and otherwise the newest object, or a blank one.
func pickWitness(store cache.Store, suspect metav1.Object) metav1.Object {
	var newest metav1.Object = &metav1.ObjectMeta{Name: "none"}
	for i, item := range store.List() {
		switch obj, ok := item.(metav1.Object); {
		case !ok:
		case obj == suspect:
			return obj
		case i == 0 || older(newest.GetResourceVersion(), obj.GetResourceVersion()):
			newest = obj
		}
	}
	return newest
}

// older is false for versions that cannot be compared, such as those of client-go's fake.
func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
