package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// ErrStartAfresh says that what the informers hold is no longer this cluster's past.
var ErrStartAfresh = errors.New("start afresh, with new informers and a new Syncer")

// stuckAfter is how long an informer may go on missing a change. After an outage it can take a minute to watch
// again, and another to list.
const stuckAfter = 150 * time.Second

// Checker compares a cluster with what its informers have shown. It needs no permission beyond theirs, and is safe for
// concurrent use.
type Checker struct {
	cluster *Cluster
	id      types.UID

	mu sync.Mutex
	// missed has the changes that the server showed and an informer did not.
	missed map[missedChange]sighting
}

// missedChange is an object's version in an informer, or "" if it is not there.
type missedChange struct {
	informer      cache.SharedIndexInformer
	name, version string
}

// sighting is when the server first showed a change, by the clock and by its revision.
type sighting struct {
	time     time.Time
	revision string
}

// NewChecker notes which cluster this is. The caches must have synced.
func (c *Cluster) NewChecker() *Checker {
	return &Checker{cluster: c, id: c.ID(), missed: map[missedChange]sighting{}}
}

// Run returns an error that wraps ErrStartAfresh, or nil once ctx is done. No cluster is restored or replaced without
// its watches being cut. So Run holds one open, and makes no request until that ends. It then compares every object.
func (k *Checker) Run(ctx context.Context) error {
	options := metav1.ListOptions{
		FieldSelector: "metadata.name=" + metav1.NamespaceSystem, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(24 * 60 * 60)),
	}
	for cut := false; ; cut = true {
		// Without a version the server tries to stream a list first, and ends the watch if its etcd is too old for that.
		options.ResourceVersion = k.cluster.informers.Namespaces.LastSyncResourceVersion()
		if connection, err := k.cluster.Client.CoreV1().Namespaces().Watch(ctx, options); err == nil {
			if err := k.follow(ctx, connection, cut); err != nil {
				return err
			}
		}
		k.mu.Lock()
		clear(k.missed) // An informer cannot catch up during an outage.
		k.mu.Unlock()
		select {
		case <-k.cluster.clock.After(time.Second):
		case <-ctx.Done():
			return nil
		}
	}
}

// follow returns nil when the watch ends. It compares only once the watch has lasted, so that one which the server keeps
// refusing causes no lists.
func (k *Checker) follow(ctx context.Context, connection apiwatch.Interface, compare bool) error {
	defer connection.Stop()
	for due := k.cluster.clock.After(time.Second); ; {
		select {
		case _, open := <-connection.ResultChan():
			if !open {
				return nil
			}
			continue
		case <-due:
		case <-ctx.Done():
			return nil
		}
		err := k.overdue()
		if compare {
			err = k.check(ctx, true)
		}
		if errors.Is(err, ErrStartAfresh) {
			return err
		} else if compare = err != nil; compare {
			klog.FromContext(ctx).V(2).Info("Cannot compare the cluster with its informers yet", "err", err)
		}
		due = k.cluster.clock.After(10 * time.Second)
	}
}

// Check makes three lists of one object each.
func (k *Checker) Check(ctx context.Context) error { return k.check(ctx, false) }

func (k *Checker) check(ctx context.Context, everything bool) error {
	c := k.cluster
	id, err := c.ReadID(ctx)
	if err != nil {
		return err
	} else if id != k.id {
		return fmt.Errorf("it is another than at the start, as the UID of kube-system is %q and was %q: %w", id, k.id, ErrStartAfresh)
	}
	if err := k.compare(ctx, c.informers.Claims, c.Claims.list, everything); err != nil {
		return err
	}
	return cmp.Or(k.compare(ctx, c.informers.Volumes, c.Volumes.list, everything), k.overdue())
}

// compare lists every object of a kind, or only the informer's newest. After a restore of etcd the server's revision
// is behind the informer's. Once it has caught up, the informer lacks all that happened up to its own revision.
func (k *Checker) compare(ctx context.Context, informer cache.SharedIndexInformer,
	list func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error), everything bool) error {
	revision := informer.LastSyncResourceVersion()
	cached, newest := versions(informer.GetStore())
	var namespace, present string
	var options metav1.ListOptions
	if !everything {
		namespace, options.FieldSelector = newest.Namespace, "metadata.name="+cmp.Or(newest.Name, "none")
		cached = map[cache.ObjectName]string{newest: cached[newest]}
	}
	live, err := List[metav1.Object](ctx, k.cluster, options, func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, namespace, o)
		if err == nil {
			present = page.(metav1.ListInterface).GetResourceVersion()
		}
		return page, err
	})
	if err != nil {
		return fmt.Errorf("list claims and volumes: %w", err)
	} else if older(present, revision) {
		return fmt.Errorf("it has gone back in time, from revision %s to %s: %w", revision, present, ErrStartAfresh)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	note := func(name cache.ObjectName) {
		change := missedChange{informer, name.String(), cached[name]}
		k.missed[change] = cmp.Or(k.missed[change], sighting{k.cluster.clock.Now(), present})
	}
	for name, obj := range live {
		switch version := obj.GetResourceVersion(); {
		case older(version, cached[name]):
			return fmt.Errorf("it has gone back in time, to an earlier version of %s: %w", name, ErrStartAfresh)
		case older(cached[name], version), everything && cached[name] == "" && !older(revision, version):
			note(name) // An object that is newer than the informer could come and go again before we look.
		}
	}
	for name, version := range cached {
		if live[name] == nil && version != "" {
			note(name)
		}
	}
	return nil
}

// overdue forgets the changes that have arrived, and makes no request.
func (k *Checker) overdue() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	for change, seen := range k.missed {
		store := change.informer.GetStore()
		passed := older(seen.revision, store.LastStoreSyncResourceVersion())
		item, found, _ := store.GetByKey(change.name) // A store has no errors.
		if found != (change.version != "") || found && item.(metav1.Object).GetResourceVersion() != change.version {
			delete(k.missed, change)
		} else if passed || k.cluster.clock.Since(seen.time) >= stuckAfter {
			return fmt.Errorf("its informer has missed a change of %s: %w", change.name, ErrStartAfresh)
		}
	}
	return nil
}

func versions(store cache.Store) (all map[cache.ObjectName]string, newest cache.ObjectName) {
	all = map[cache.ObjectName]string{}
	for _, item := range store.List() {
		if obj, ok := item.(metav1.Object); ok {
			name := cache.MetaObjectToName(obj)
			if all[name] = obj.GetResourceVersion(); newest.Name == "" || older(all[newest], all[name]) {
				newest = name
			}
		}
	}
	return all, newest
}

// older is false for versions that cannot be compared, such as those of client-go's fake.
func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
