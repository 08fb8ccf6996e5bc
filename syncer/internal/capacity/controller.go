package capacity

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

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

// Config is what syncer.Options says of capacity.
type Config struct {
	Owner, Namespace string
	Classes          map[string]string
	Nodes            cluster.VirtualNodes
	Patience         time.Duration
	Clock            clock.WithTicker
	// Returnable lists the claims of a class that could be handed back.
	Returnable func(class string) []*corev1.PersistentVolumeClaim
}

// Controller publishes one lower cluster's room. Its unit of work is the name of an upper class.
type Controller struct {
	Config
	upper, lower       *cluster.Cluster
	published, reports *cluster.Private[*storageCapacity]
	inbox              engine.Inbox
	events             *engine.Events

	mu sync.Mutex
	// known is set once claims are served, and the lower reports have been read or cannot be.
	known bool
	// outage is the last probe's error while the lower cluster counts as not answering.
	outage error
	pauses map[string]pause
}

// New starts nothing.
func New(upper, lower *cluster.Cluster, config Config) (_ *Controller, err error) {
	c := &Controller{Config: config, upper: upper, lower: lower, pauses: map[string]pause{}}
	open := func(in *cluster.Cluster, namespace, selector string) (*cluster.Private[*storageCapacity], error) {
		informer := storageinformers.NewFilteredCSIStorageCapacityInformer(in.Client, namespace, 0, cache.Indexers{}, func(o *metav1.ListOptions) { o.LabelSelector = selector })
		kind, err := cluster.NewPrivate(in, informer, func(namespace string) cluster.Client[*storageCapacity] {
			return in.Client.StorageV1().CSIStorageCapacities(namespace)
		})
		if err != nil {
			return nil, err
		}
		return kind, kind.AddIndex(indexByClass, func(s *storageCapacity) ([]string, error) { return []string{s.StorageClassName}, nil })
	}
	if c.published, err = open(upper, c.Namespace, c.selector()); err != nil {
		return nil, err
	}
	if c.reports, err = open(lower, metav1.NamespaceAll, ""); err != nil {
		return nil, err
	}
	return c, errors.Join(
		c.published.Watch(cluster.Handler[*storageCapacity]{Changed: func(*storageCapacity, cluster.Change) {}}), // The next probe undoes a change.
		c.reports.Watch(cluster.Handler[*storageCapacity]{Changed: func(*storageCapacity, cluster.Change) { c.enqueueAll() }}),
		upper.WatchClasses(func(*storagev1.StorageClass, cluster.Change) { c.enqueueAll() }),
	)
}

func (c *Controller) selector() string { return record.LabelOwner + "=" + c.Owner }

// Run publishes until ctx is done. The upper cluster must have synced, and serving is closed once the lower one has too.
func (c *Controller) Run(ctx context.Context, events *engine.Events, serving <-chan struct{}) {
	var all sync.WaitGroup
	defer all.Wait()
	c.events = events
	queue := c.inbox.Open(engine.QueueOptions{Name: "tandem_capacity_" + c.Owner, Clock: c.Clock})
	all.Go(func() { c.published.Run(ctx) })
	all.Go(func() { c.probe(ctx) })
	all.Go(func() {
		select {
		case <-serving:
			all.Go(func() { c.reports.Run(ctx) })
			c.await(ctx, c.reports, "lower", func() { c.change(func() { c.known = true }) })
		case <-ctx.Done():
		}
	})
	c.await(ctx, c.published, "upper", func() {})
	c.enqueueAll()
	queue.Run(ctx, 1, c.reconcile, c.reconcile)
}

// await waits for an informer, and calls answered each time that it has failed, and once it has synced.
func (c *Controller) await(ctx context.Context, kind *cluster.Private[*storageCapacity], side string, answered func()) {
	report := c.events.NewReport()
	if kind.AwaitSync(ctx, func(err error) {
		report.Set([]engine.Event{engine.Warning(record.DriverRef(), plan.ReasonCannotWatch,
			"%q cannot watch CSIStorageCapacity in the %s cluster: %v: apply deploy/%[2]s-capacity.yaml", c.Owner, side, err)})
		answered()
	}) {
		report.Set(nil)
		answered()
	}
}

// probe asks the lower cluster for one object now and then. An informer does not say that its connection has gone silent.
func (c *Controller) probe(ctx context.Context) {
	ticker := c.Clock.NewTicker(max(c.Patience/2, 100*time.Millisecond))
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
		case failures < outageAfter:
			err = nil
		case failures == outageAfter:
			klog.FromContext(ctx).Error(err, "The lower cluster does not answer, so its room is withdrawn")
		}
		c.change(func() { c.outage = err })
	}
}

func (c *Controller) change(edit func()) {
	c.mu.Lock()
	edit()
	c.mu.Unlock()
	c.enqueueAll()
}

func (c *Controller) enqueueAll() {
	for class := range c.Classes {
		c.inbox.Add(class)
	}
	for _, shown := range c.published.List() {
		c.inbox.Add(shown.StorageClassName) // The host may no longer map it.
	}
}

// Refused withdraws a class's room for a while, so that the claim which is handed back goes elsewhere.
func (c *Controller) Refused(class string) {
	c.change(func() { c.pauses[class] = c.pauses[class].refused(c.Clock.Now(), c.Patience) })
}

// ShownFor says for how long a refusal would leave a class's room as it is.
func (c *Controller) ShownFor(class string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pauses[class].turnLeft(c.Clock.Now(), c.Patience)
}

// Served keeps the next pause short: the lower cluster does take claims of the class.
func (c *Controller) Served(class string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p, found := c.pauses[class]; found {
		p.length = 0
		c.pauses[class] = p
	}
}
