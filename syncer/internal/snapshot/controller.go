package snapshot

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

const (
	// indexBySnapshot has contents by the snapshot that they name, and indexBySource by what they wait for or hold.
	indexBySnapshot = "snapshot"
	indexBySource   = "source"
	// indexRestores is on the host's informer of lower claims.
	indexRestores = record.KeyPrefix + "unfilled-restores-by-snapshot"
)

// Config is what a Controller needs beyond the plan's settings.
type Config struct {
	Settings
	Upper, Lower   dynamic.Interface
	Workers        int
	OrphanInterval time.Duration
	Clock          clock.WithTicker
	// Changed hears of an upper snapshot whose use as a data source may have changed. A name without a namespace is a lower
	// content's, and the zero name stands for all of those.
	Changed func(cache.ObjectName)
	// UnfilledFrom returns the upper volumes that were Bound before they had the data of a handle, and still lack it.
	UnfilledFrom func(handle string) []*corev1.PersistentVolume
}

// Controller serves the upper contents of the stand-in's driver. Its unit of work is the name of one.
type Controller struct {
	Config
	upper, lower                   *cluster.Cluster
	upperSnapshots, lowerSnapshots snapshotKind
	upperContents, lowerContents   contentKind
	records                        *record.Reader
	inbox                          engine.Inbox
	events                         *engine.Events

	mu sync.Mutex
	// unavailable is nil once all informers have synced.
	unavailable error
	states      map[string]State
	counts      [StateCount]int
}

// New starts nothing.
func New(upper, lower *cluster.Cluster, config Config) (*Controller, error) {
	c := &Controller{
		Config: config, upper: upper, lower: lower, records: record.NewReader(), states: map[string]State{},
		unavailable: fmt.Errorf("%q has not read the snapshots yet", config.Owner),
	}
	var errs [4]error
	c.upperSnapshots, errs[0] = open[volumeSnapshot](upper, c.Upper, snapshotResource, upper.Namespace)
	c.upperContents, errs[1] = open[content](upper, c.Upper, contentResource, "")
	c.lowerSnapshots, errs[2] = open[volumeSnapshot](lower, c.Lower, snapshotResource, lower.Namespace)
	c.lowerContents, errs[3] = open[content](lower, c.Lower, contentResource, "")
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return c, c.addHandlers()
}

// Run serves snapshots until ctx is done. Both clusters must have synced.
func (c *Controller) Run(ctx context.Context, events *engine.Events) {
	var all sync.WaitGroup
	defer all.Wait()
	c.events = events
	queue := c.inbox.Open(engine.QueueOptions{Name: "tandem_snapshot_" + c.Owner, Clock: c.Clock})
	for _, run := range []func(context.Context){c.upperSnapshots.Run, c.upperContents.Run, c.lowerSnapshots.Run, c.lowerContents.Run} {
		all.Go(func() { run(ctx) })
	}
	report := events.NewReport()
	// The workers start once the informers have synced, or a lower one has failed: they then show its error on the contents.
	startWorkers := sync.OnceFunc(func() { all.Go(func() { queue.Run(ctx, c.Workers, c.reconcile, c.reconcile) }) })
	defer startWorkers() // Also if ctx ends first, because only queue.Run shuts the queue down.
	failed := func(side string, then func()) func(error) {
		return func(err error) {
			err = fmt.Errorf("%q cannot watch snapshots in the %s cluster: %w: install the snapshot CRDs there, and apply deploy/%[2]s-snapshots.yaml", c.Owner, side, err)
			report.Set([]engine.Event{engine.Warning(record.DriverRef(), plan.ReasonCannotWatch, "%v", err)})
			c.setUnavailable(err)
			then()
		}
	}
	above, below := failed("upper", func() {}), failed("lower", startWorkers)
	if c.upperSnapshots.AwaitSync(ctx, above) && c.upperContents.AwaitSync(ctx, above) && c.lowerSnapshots.AwaitSync(ctx, below) && c.lowerContents.AwaitSync(ctx, below) {
		report.Set(nil)
		c.setUnavailable(nil)
		all.Go(func() { c.reportOrphans(ctx) })
		all.Go(func() { c.refuseGroups(ctx) })
	}
}

func (c *Controller) setUnavailable(err error) {
	c.mu.Lock()
	c.unavailable = err
	c.mu.Unlock()
	c.enqueue(c.upperContents.List())
	c.Changed(cache.ObjectName{})
}

func (c *Controller) whyUnavailable() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unavailable
}

func (c *Controller) setState(name string, state State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[c.states[name]]--
	c.counts[state]++
	if c.states[name] = state; state == NotOurs {
		delete(c.states, name)
	}
}

// Counts returns the number of upper contents in each state but NotOurs.
func (c *Controller) Counts() [StateCount]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts
}
