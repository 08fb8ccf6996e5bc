package placement

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
)

type (
	pod = corev1.Pod
	pvc = corev1.PersistentVolumeClaim
)

// Volumes is the controller that serves claims. All its answers come from caches.
type Volumes interface {
	// Standing describes an upper volume, which need not exist. claim leads to its claim if nothing else does.
	Standing(volume string, claim cache.ObjectName) plan.Standing
	// Unbound lists the unbound upper claims of a class.
	Unbound(class string) []*pvc
	// HasUnfilled reports whether an upper namespace has an unbound claim with a data source, of a class that is served.
	HasUnfilled(namespace string) bool
	// Reconsider queues a volume, and HandedBack tells it that its claim has gone back with another.
	Reconsider(volume string)
	HandedBack(volume string)
}

// Config is what syncer.Options says of placement.
type Config struct {
	*plan.Settings
	Nodes cluster.VirtualNodes
	// CapacityNamespace is empty unless capacity is published.
	CapacityNamespace string
	// Image and Place may be zero.
	Image string
	Place func(context.Context, *pod) (Placement, error)

	Workers int
	Clock   clock.WithTicker
	Volumes Volumes
}

// Controller places claims. Its unit of work is a Group, by its key.
type Controller struct {
	Config
	upper, lower *cluster.Cluster
	capacity     *capacity // nil unless it is published.
	// groupQueue takes the keys of groups, and classQueue the upper classes whose capacity may have changed.
	groupQueue, classQueue engine.Inbox
	events                 *engine.Events
	retries                workqueue.TypedRateLimiter[string]
	// podsNeeded wakes watchPods.
	podsNeeded chan struct{}
	// watch is nil while no claim needs pods.
	watch atomic.Pointer[podWatch]

	mu sync.Mutex
	// told has the volumes that need pods, each with what it last heard of its own.
	told     map[string]plan.Pod
	attempts map[string]attempt
	// pauses are by upper class. There are none unless capacity is published.
	pauses map[string]pause
}

// New starts nothing.
func New(upper, lower *cluster.Cluster, config Config) (_ *Controller, err error) {
	c := &Controller{
		Config: config, upper: upper, lower: lower, retries: engine.NewRefusalBackoff[string](),
		podsNeeded: make(chan struct{}, 1), told: map[string]plan.Pod{}, attempts: map[string]attempt{}, pauses: map[string]pause{},
	}
	if c.CapacityNamespace != "" {
		c.capacity, err = newCapacity(c)
	}
	return c, err
}

// Run places claims until ctx is done. The upper cluster must have synced, and serving is closed once the lower one has too.
func (c *Controller) Run(ctx context.Context, events *engine.Events, serving <-chan struct{}) {
	var all sync.WaitGroup
	defer all.Wait()
	c.events = events
	if c.capacity != nil {
		all.Go(func() { c.capacity.run(ctx, serving) })
	}
	select {
	case <-serving:
	case <-ctx.Done():
		return
	}
	queue := c.groupQueue.Open(engine.QueueOptions{Name: "tandem_placeholder_" + c.Owner, Clock: c.Clock})
	all.Go(func() { c.watchPods(ctx) })
	queue.Run(ctx, c.Workers, c.reconcile, c.reconcile)
}

// Retire deletes the placeholders and the published capacity. It works without Run.
func (c *Controller) Retire(ctx context.Context) error {
	err := c.removePlaceholders(ctx)
	if c.capacity != nil {
		err = errors.Join(err, c.capacity.retire(ctx))
	}
	return err
}
