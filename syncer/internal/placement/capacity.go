package placement

import (
	"context"
	"errors"
	"sync"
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
	placer             *Controller
	published, reports *cluster.Private[*storageCapacity]
	nodes              *cluster.Private[*corev1.Node]
	drivers            *cluster.Private[*storagev1.CSIDriver]
	inbox              engine.Inbox

	mu sync.Mutex
	// readable says of each of the three lower kinds whether it has been read, or cannot be. It lacks one until that is known.
	readable map[string]bool
	// outage is the last probe's error while the lower cluster counts as not answering.
	outage error
	pauses map[string]pause
}

// The lower kinds that the room is worked out from.
const kindReports, kindNodes, kindDrivers = "CSIStorageCapacities", "nodes", "CSIDrivers"

func newCapacity(p *Controller) (*capacity, error) {
	c := &capacity{placer: p, readable: map[string]bool{}, pauses: map[string]pause{}}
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
	c.nodes, errs[3] = cluster.NewPrivate[*corev1.Node](p.lower, nodes, nil)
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

func (c *capacity) selector() string { return record.LabelOwner + "=" + c.placer.Owner }

func (c *capacity) run(ctx context.Context, serving <-chan struct{}) {
	var all sync.WaitGroup
	defer all.Wait()
	queue := c.inbox.Open(engine.QueueOptions{Name: "tandem_capacity_" + c.placer.Owner, Clock: c.placer.Clock})
	all.Go(func() { c.published.Run(ctx) })
	all.Go(func() { c.probe(ctx) })
	for name, kind := range map[string]informer{kindReports: c.reports, kindNodes: c.nodes, kindDrivers: c.drivers} {
		all.Go(func() {
			select {
			case <-serving:
				all.Go(func() { kind.Run(ctx) })
				c.await(ctx, kind, name, "lower", func(synced bool) { c.change(func() { c.readable[name] = synced }) })
			case <-ctx.Done():
			}
		})
	}
	c.await(ctx, c.published, kindReports, "upper", func(bool) {})
	c.enqueueAll()
	queue.Run(ctx, 1, c.reconcile, c.reconcile)
}

type informer interface {
	Run(context.Context)
	AwaitSync(ctx context.Context, failed func(error)) bool
}

// await waits for an informer, and calls answered each time that it has failed, and once it has synced.
func (c *capacity) await(ctx context.Context, kind informer, name, side string, answered func(synced bool)) {
	synced := kind.AwaitSync(ctx, func(err error) {
		c.placer.events.Say("cannot watch "+side+" "+name, engine.Warning(record.DriverRef(), plan.ReasonCannotWatch,
			"%q cannot watch %s in the %s cluster, and does without: %v: apply deploy/%[3]s-capacity.yaml", c.placer.Owner, name, side,
			err))
		answered(false)
	})
	if synced {
		answered(true)
	}
}

// probe asks the lower cluster for one object now and then. An informer does not say that its connection has gone silent.
func (c *capacity) probe(ctx context.Context) {
	ticker := c.placer.Clock.NewTicker(max(c.placer.Waits.Poll/2, 100*time.Millisecond))
	defer ticker.Stop()
	for failures := 0; ; {
		select {
		case <-ticker.C():
		case <-ctx.Done():
			return
		}
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		_, err := c.placer.lower.ReadID(limited)
		cancel()
		switch failures++; {
		case ctx.Err() != nil:
			return
		case err == nil:
			failures = 0
		case failures < outageAfter:
			err = nil
		case failures == outageAfter:
			klog.FromContext(ctx).Error(err, "The lower cluster does not answer, so its room is withdrawn")
		}
		c.change(func() { c.outage = err })
	}
}

func (c *capacity) change(edit func()) {
	c.mu.Lock()
	edit()
	c.mu.Unlock()
	c.enqueueAll()
}

func (c *capacity) enqueueAll() {
	for class := range c.placer.Classes {
		c.inbox.Add(class)
	}
	for _, shown := range c.published.List() {
		c.inbox.Add(shown.StorageClassName) // The host may no longer map it.
	}
}

// refused withdraws a class's room for a while, so that the claim which is handed back goes elsewhere.
func (c *capacity) refused(class string) {
	c.change(func() { c.pauses[class] = c.pauses[class].refused(c.placer.Clock.Now(), c.placer.Waits.Pause) })
}

// RoomShownFor says for how long a refusal would leave a class's room as it is.
func (c *Controller) RoomShownFor(class string) time.Duration {
	if c.capacity == nil {
		return 0
	}
	c.capacity.mu.Lock()
	defer c.capacity.mu.Unlock()
	return c.capacity.pauses[class].turnLeft(c.Clock.Now(), c.Waits.Pause)
}

// Served keeps the next pause short: the lower cluster does take claims of the class.
func (c *Controller) Served(class string) {
	if c.capacity == nil {
		return
	}
	c.capacity.mu.Lock()
	defer c.capacity.mu.Unlock()
	if p, found := c.capacity.pauses[class]; found {
		p.length = 0
		c.capacity.pauses[class] = p
	}
}
