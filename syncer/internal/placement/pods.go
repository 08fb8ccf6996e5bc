package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// idleAfter is how long the pods are watched at least, once nothing needs them any more.
const idleAfter = time.Minute

const (
	indexByClaim = "claim"
	indexByGroup = "group"
)

var errNotSynced = errors.New("the pods have not been read yet")

// pendingPods selects the upper pods that may be waiting for a claim.
var pendingPods = metav1.ListOptions{FieldSelector: "status.phase=Pending"}

func (c *Controller) ownPlaceholders() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: record.LabelPlaceholder + "=" + c.Owner}
}

// podWatch is one run of the two informers of pods.
type podWatch struct {
	pods, placeholders coreinformers.PodIndexInformer
	// forbidden is set if either lacks its permission.
	forbidden atomic.Pointer[error]
}

// unavailable returns nil once both have synced. The watch may be nil.
func (w *podWatch) unavailable() error {
	switch {
	case w == nil:
		return errNotSynced
	case w.pods.HasSynced() && w.placeholders.HasSynced():
		return nil
	}
	return *cmp.Or(w.forbidden.Load(), &errNotSynced)
}

// podsOf returns the upper pods that wait for a claim, in the order of their names.
func (c *Controller) podsOf(watch *podWatch, claim *pvc) []*pod {
	if claim == nil || watch.unavailable() != nil {
		return nil
	}
	pods := byIndex(watch.pods, indexByClaim, cache.MetaObjectToName(claim).String())
	return slices.DeleteFunc(pods, func(p *pod) bool { return !c.waits(p) })
}

// waits reports whether a Pending upper pod may come to this lower cluster once it has its claims.
func (c *Controller) waits(p *pod) bool {
	return !record.Terminating(p) && len(p.Spec.SchedulingGates) == 0 && (p.Spec.NodeName == "" || c.Nodes.Has(p.Spec.NodeName))
}

func byIndex(informer coreinformers.PodIndexInformer, index, value string) []*pod {
	pods, _ := informer.GetTypedIndexer().ByTypedIndex(index, value) // The only error is an unknown index.
	slices.SortFunc(pods, func(a, b *pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

// watchPods runs a podWatch whenever one is needed, until ctx is done.
func (c *Controller) watchPods(ctx context.Context) {
	if c.EmptyClaimsWait || c.mayHaveLeftovers(ctx) {
		c.watchUntilIdle(ctx)
	}
	for ctx.Err() == nil {
		select {
		case <-c.podsNeeded:
			c.watchUntilIdle(ctx)
		case <-ctx.Done():
		}
	}
}

// mayHaveLeftovers looks for a placeholder that an earlier process had no time to delete.
func (c *Controller) mayHaveLeftovers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	options := c.ownPlaceholders()
	options.ResourceVersion = "0" // As an informer would, it spares etcd a look at every pod.
	found, err := c.lower.Client.CoreV1().Pods(c.lower.Namespace).List(ctx, options)
	if err != nil {
		return !apierrors.IsForbidden(err)
	}
	return len(found.Items) > 0
}

func (c *Controller) watchUntilIdle(ctx context.Context) {
	watch := &podWatch{}
	watch.pods = c.newInformer(watch, "upper", c.upper, pendingPods, c.podChanged)
	watch.placeholders = c.newInformer(watch, "lower", c.lower, c.ownPlaceholders(), func(p *pod) { c.groupQueue.Add(groupKeyOf(p)) })
	c.watch.Store(watch)

	var all sync.WaitGroup
	defer all.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	all.Go(func() { watch.pods.RunWithContext(ctx) })
	all.Go(func() { watch.placeholders.RunWithContext(ctx) })
	all.Go(func() {
		if cache.WaitFor(ctx, "", watch.pods.HasSyncedChecker(), watch.placeholders.HasSyncedChecker()) {
			for _, key := range watch.placeholders.GetIndexer().ListIndexFuncValues(indexByGroup) {
				c.groupQueue.Add(key)
			}
			c.reconsiderAll()
		}
	})
	for wasIdle := false; c.watch.Load() != nil; wasIdle = c.idle(watch, wasIdle) {
		select {
		case <-c.Clock.After(idleAfter):
		case <-ctx.Done():
			return
		}
	}
}

// idle reports whether nothing needs the watch, and gives it up if that was so at the last look too. By then the informer
// has shown any placeholder that was created before.
func (c *Controller) idle(watch *podWatch, wasIdle bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := !c.EmptyClaimsWait && len(c.told) == 0 && len(watch.placeholders.GetIndexer().ListIndexFuncValues(indexByGroup)) == 0
	if idle && wasIdle {
		c.watch.Store(nil)
		select {
		case <-c.podsNeeded:
		default:
		}
	}
	return idle
}

func (c *Controller) reconsiderAll() {
	c.mu.Lock()
	volumes := slices.Sorted(maps.Keys(c.told))
	c.mu.Unlock()
	for _, volume := range volumes {
		c.Volumes.Reconsider(volume)
	}
}

func (c *Controller) podChanged(p *pod) {
	for _, name := range claimsOf(p) {
		c.groupQueue.Add(keyOf(p))
		if claim := c.upper.Claims.Get(name); claim != nil {
			c.Changed(record.VolumeNameOf(claim), claim)
		}
	}
}

func (c *Controller) newInformer(watch *podWatch, side string, in *cluster.Cluster, only metav1.ListOptions,
	changed func(*pod)) coreinformers.PodIndexInformer {
	upper := c.upper.ID()
	indexers := cache.TypedIndexers[*pod]{
		indexByGroup: func(p *pod) ([]string, error) {
			if ofAnotherCluster(p, upper) {
				return nil, nil
			}
			return []string{groupKeyOf(p)}, nil
		},
		indexByClaim: func(p *pod) (keys []string, _ error) {
			for _, name := range claimsOf(p) {
				keys = append(keys, name.String())
			}
			return keys, nil
		},
	}
	informer := coreinformers.NewTypedFilteredPodInformer(in.Client, in.Namespace, 0, indexers, func(o *metav1.ListOptions) {
		o.LabelSelector, o.FieldSelector = only.LabelSelector, only.FieldSelector
	})
	// These two calls fail only on an informer that has been started.
	_, _ = informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*pod]{
		AddFunc:    changed,
		UpdateFunc: func(_, now *pod) { changed(now) },
		DeleteFunc: func(gone cache.DeletedObject[*pod]) { changed(cmp.Or(gone.OptionalObj, &pod{})) },
	})
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		cache.DefaultWatchErrorHandler(ctx, r, err)
		if apierrors.IsForbidden(err) {
			watch.forbidden.Store(new(fmt.Errorf("it may not watch pods in the %s cluster: apply deploy/%[1]s.yaml there", side)))
			c.reconsiderAll()
		}
	})
	return informer
}

// Changed has the groups of a volume and its claim, which may be nil, looked at again.
func (c *Controller) Changed(volume string, claim *pvc) {
	watch := c.watch.Load()
	if watch == nil {
		return
	}
	c.groupQueue.Add(volume)
	for _, p := range c.podsOf(watch, claim) {
		c.groupQueue.Add(keyOf(p))
	}
}
