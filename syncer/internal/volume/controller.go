package volume

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// Config is what a Controller needs beyond the plan's settings. syncer.Options describes most of it.
type Config struct {
	plan.Settings
	Nodes          cluster.VirtualNodes
	MapNamespace   func(upper string) string
	MapDataSource  func(context.Context, *pvc, corev1.TypedObjectReference) (corev1.TypedObjectReference, error)
	MaxOrphanShare float64
	OrphanInterval time.Duration
	Workers        int
	Clock          clock.WithTicker
	Projector      Projector
	// Projects is set if the host allows new projections.
	Projects bool
	Placer   Placer
	// Snapshots is nil unless the host has asked for them.
	Snapshots Snapshots
}

// Projector plans for upper volumes that are not ours, and that pods in the lower cluster need.
type Projector interface {
	// Covers reports whether a world is the Projector's to plan.
	Covers(*plan.World) bool
	Next(*plan.World) plan.Decision
	// Usable reports whether a pod can be given the lower claim of such a world.
	Usable(*plan.World) bool
	// Obstacle says why a pod can never use the volume, or returns nil.
	Obstacle(*plan.World) error
	// MapSecrets changes a new lower volume's secret references to lower ones.
	MapSecrets(ctx context.Context, upper, lower *pv) error
}

// Snapshots knows the snapshots that claims can be restored from.
type Snapshots interface {
	// Source reads caches. It returns the zero Source for any other data source.
	Source(claim *pvc, mapsOthers bool) plan.Source
	// ConfirmForeign checks by a live read that a snapshot which Source leaves to the host is not one of ours.
	ConfirmForeign(context.Context, *pvc) error
	// StateOfSource says whether the lower snapshot that a lower claim names has the data of a handle, which may be zero.
	StateOfSource(lower *pvc, from record.Handle) plan.SourceState
}

// Controller serves an upper cluster's claims from a lower cluster.
type Controller struct {
	Config
	upper, lower *cluster.Cluster
	records      *record.Reader
	tracker      *tracker
	refusals     workqueue.TypedRateLimiter[refusedStep]

	// offersChanged wakes reportOffers.
	offersChanged chan struct{}

	reconciles, binds atomic.Uint64
	bindTime          atomic.Int64

	// queue and events are set before ready is closed.
	queue  *engine.Queue
	events *engine.Events
	ready  chan struct{}
}

// New adds indexes to the clusters' informers, which may be running. It starts nothing.
func New(upper, lower *cluster.Cluster, config Config) (*Controller, error) {
	c := &Controller{
		Config: config, upper: upper, lower: lower, records: record.NewReader(), tracker: newTracker(),
		refusals: engine.NewRefusalBackoff[refusedStep](), offersChanged: make(chan struct{}, 1), ready: make(chan struct{}),
	}
	return c, c.addIndexes()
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
		Started: func(volume string) bool { return len(c.lower.Claims.ByIndex(indexByUpperVolume, volume)) > 0 },
	})
	c.tracker.start(c.queue)
	close(c.ready)
	klog.FromContext(ctx).V(1).Info("Serving claims")

	all.Go(func() { c.queue.Run(ctx, c.Workers, c.reconcile, c.upgrade) })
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
		ByState: c.tracker.countByState(), Orphans: len(c.Orphans()), OrphanDeletionStopped: c.deletionStopped(),
		Reconciles: c.reconciles.Load(), Binds: c.binds.Load(), BindTime: time.Duration(c.bindTime.Load()),
	}
}
