// Package volume is the controller that serves claims. It wires packages gather, plan and driver together, and decides nothing.
// Its unit of work is the name of an upper volume, which need not exist, so no two workers ever handle one disk.
package volume

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/driver"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// Config is what a Controller needs beyond the Gatherer. syncer.Options describes most of it.
type Config struct {
	MapDataSource  func(context.Context, *pvc, corev1.TypedObjectReference) (corev1.TypedObjectReference, error)
	MapSecret      func(context.Context, *pv, corev1.SecretReference) (corev1.SecretReference, error)
	MaxOrphanShare float64
	OrphanInterval time.Duration
	Workers        int
	Clock          clock.WithTicker
	// Placer must be set before the clusters are watched.
	Placer Placer
}

// Controller serves an upper cluster's claims from a lower cluster.
type Controller struct {
	Config
	*gather.Gatherer
	upper, lower *cluster.Cluster
	clusters     *driver.Clusters
	tracks       *driver.Table[track]
	census       census
	// offersChanged wakes reportOffers.
	offersChanged chan struct{}

	reconciles, binds atomic.Uint64
	bindTime          atomic.Int64

	// queue and events are set before ready is closed.
	queue  *engine.Queue
	events *engine.Events
	ready  chan struct{}
}

// track is what the controller remembers of one upper volume.
type track struct {
	plan.Memory
	// started is when the claim began to wait, for the time to Bound. It is nil for a claim that does not wait.
	started *time.Time
	// warnings are the lower cluster's, on their way up. Both are pointers because nearly every track has neither.
	warnings *[]warning
}

// New starts nothing.
func New(upper, lower *cluster.Cluster, clusters *driver.Clusters, g *gather.Gatherer, config Config) *Controller {
	c := &Controller{
		Config: config, Gatherer: g, upper: upper, lower: lower, clusters: clusters, census: newCensus(),
		offersChanged: make(chan struct{}, 1), ready: make(chan struct{}),
	}
	c.tracks = driver.NewTable(clusters, c.Clock, c.noteEvent)
	clusters.Listen(c.follow)
	return c
}

// Ready is closed once Run serves claims.
func (c *Controller) Ready() <-chan struct{} { return c.ready }

// Run serves claims until ctx is done, and leaves no goroutine. Both clusters must have synced.
func (c *Controller) Run(ctx context.Context, events *engine.Events) {
	var all sync.WaitGroup
	c.events = events
	c.queue = engine.NewQueue(engine.QueueOptions{
		Name: "tandem_syncer_" + c.Owner, Clock: c.Clock,
		// In plain order, a burst of new claims would keep every worker waiting for the lower client's rate limit,
		// while the upper client's went unused.
		Started: func(volume string) bool {
			return len(c.clusters.Find(loop.Key{Kind: plan.TheLowerClaim, Topic: gather.MadeFor(volume)})) > 0
		},
	})
	c.tracks.Start(c.queue, events, "")
	close(c.ready)
	klog.FromContext(ctx).V(1).Info("Serving claims")
	all.Go(func() { c.queue.Run(ctx, c.Workers, c.reconciler(false), c.reconciler(true)) })
	all.Go(func() { c.watchWarnings(ctx) })
	all.Go(func() { c.sweepOrphans(ctx) })
	all.Go(func() { c.reportOffers(ctx) })
	all.Wait()
}

// Counts are a Controller's share of syncer.Stats.
type Counts struct {
	ByState               [plan.StateCount]int
	Orphans               int
	OrphanDeletionStopped bool
	Reconciles, Binds     uint64
	BindTime              time.Duration
}

// Counts returns the current counts.
func (c *Controller) Counts() Counts {
	return Counts{
		ByState: c.tracks.Counts(), Orphans: len(c.Orphans()), OrphanDeletionStopped: c.deletionStopped(),
		Reconciles: c.reconciles.Load(), Binds: c.binds.Load(), BindTime: time.Duration(c.bindTime.Load()),
	}
}
