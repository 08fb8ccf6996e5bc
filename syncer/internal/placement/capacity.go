package placement

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

const (
	probeTimeout = 10 * time.Second
	// outageAfter is how many probes in a row must fail before the lower cluster counts as not answering.
	outageAfter = 2

	indexByClass = "class"
)

// capacity publishes the lower cluster's room. Its unit of work is the name of an upper class.
type capacity struct {
	*Controller
	published, reports *cluster.Private[*storageCapacity]
	lowerNodes         *cluster.Private[*corev1.Node]
	drivers            *cluster.Private[*storagev1.CSIDriver]
	// outage is the last probe's error while the lower cluster counts as not answering, and otherwise nil.
	outage atomic.Pointer[error]
}

func newCapacity(p *Controller) (*capacity, error) {
	c := &capacity{Controller: p}
	open := func(in *cluster.Cluster, namespace, selector string) (*cluster.Private[*storageCapacity], error) {
		byClass := cache.TypedIndexers[*storageCapacity]{
			indexByClass: func(s *storageCapacity) ([]string, error) { return []string{s.StorageClassName}, nil },
		}
		informer := storageinformers.NewTypedFilteredCSIStorageCapacityInformer(in.Client, namespace, 0, byClass,
			func(o *metav1.ListOptions) { o.LabelSelector = selector })
		return cluster.NewPrivate(in, informer, func(namespace string) cluster.Client[*storageCapacity] {
			return in.Client.StorageV1().CSIStorageCapacities(namespace)
		})
	}
	nodes := coreinformers.NewNodeInformer(p.lower.Client, 0, cache.Indexers{})
	var errs [5]error
	errs[0] = nodes.SetTransform(onlyLabels)
	c.published, errs[1] = open(p.upper, p.CapacityNamespace, c.selector())
	c.reports, errs[2] = open(p.lower, metav1.NamespaceAll, "")
	c.lowerNodes, errs[3] = cluster.NewPrivate[*corev1.Node](p.lower, nodes, nil)
	c.drivers, errs[4] = cluster.NewPrivate[*storagev1.CSIDriver](p.lower,
		storageinformers.NewCSIDriverInformer(p.lower.Client, 0, cache.Indexers{}), nil)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	// The next probe takes up a change of anything else, and undoes another writer's, so two replicas that disagree do not spin.
	return c, errors.Join(
		c.reports.Watch(cluster.Handler[*storageCapacity]{Changed: func(*storageCapacity, bool) { c.enqueueAll() }}),
		p.upper.Classes.Observe(func(*storagev1.StorageClass, bool) { c.enqueueAll() }),
	)
}

func onlyLabels(obj any) (any, error) {
	if node, isNode := obj.(*corev1.Node); isNode {
		node.Annotations, node.ManagedFields, node.Status = nil, nil, corev1.NodeStatus{}
	}
	return obj, nil
}

func (c *capacity) run(ctx context.Context, serving <-chan struct{}) {
	var all sync.WaitGroup
	defer all.Wait()
	queue := c.classQueue.Open(engine.QueueOptions{Name: "tandem_capacity_" + c.Owner, Clock: c.Clock})
	all.Go(func() { c.published.Run(ctx) })
	all.Go(func() { c.probe(ctx) })
	for name, kind := range map[string]informer{"CSIStorageCapacities": c.reports, "nodes": c.lowerNodes, "CSIDrivers": c.drivers} {
		all.Go(func() {
			select {
			case <-serving:
				all.Go(func() { kind.Run(ctx) })
				c.await(ctx, kind, name, "lower")
			case <-ctx.Done():
			}
		})
	}
	c.await(ctx, c.published, "CSIStorageCapacities", "upper")
	queue.Run(ctx, 1, c.reconcileClass, c.reconcileClass)
}

type informer interface {
	Run(context.Context)
	AwaitSync(ctx context.Context, failed func(error)) bool
}

// await waits for an informer. It queues every class each time that the informer has failed, and once it has synced.
func (c *capacity) await(ctx context.Context, kind informer, name, side string) {
	kind.AwaitSync(ctx, func(err error) {
		c.events.Say("cannot watch "+side+" "+name, engine.Warning(record.DriverRef(), plan.ReasonCannotWatch,
			"%q cannot watch %s in the %s cluster, and does without: %v: apply deploy/%[3]s-capacity.yaml", c.Owner, name, side, err))
		c.enqueueAll()
	})
	c.enqueueAll()
}

// probe asks the lower cluster for one object now and then. An informer does not say that its connection has gone silent.
func (c *capacity) probe(ctx context.Context) {
	ticker := c.Clock.NewTicker(max(c.Waits.Poll/2, 100*time.Millisecond))
	defer ticker.Stop()
	for failures := 0; ; {
		select {
		case <-ticker.C():
		case <-ctx.Done():
			return
		}
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		_, err := c.lower.ReadID(limited)
		cancel()
		switch failures++; {
		case ctx.Err() != nil:
			return
		case err == nil:
			failures = 0
			c.outage.Store(nil)
		case failures >= outageAfter && c.outage.Swap(&err) == nil:
			klog.FromContext(ctx).Error(err, "The lower cluster does not answer, so its room is withdrawn")
		}
		c.enqueueAll()
	}
}

func (c *capacity) enqueueAll() {
	for class := range c.Classes {
		c.classQueue.Add(class)
	}
	for _, shown := range c.published.List() {
		c.classQueue.Add(shown.StorageClassName) // The host may no longer map it.
	}
}
