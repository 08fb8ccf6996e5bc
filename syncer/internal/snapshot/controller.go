package snapshot

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/driver"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Config is what a Controller needs beyond the plan's settings.
type Config struct {
	Upper, Lower   dynamic.Interface
	Workers        int
	OrphanInterval time.Duration
	Clock          clock.WithTicker
}

// Controller serves the upper contents of the stand-in's driver. Its unit of work is the name of one.
type Controller struct {
	Config
	gatherer
	upper, lower                   *cluster.Cluster
	upperSnapshots, lowerSnapshots kind[*volumeSnapshot]
	upperContents, lowerContents   kind[*content]
	clusters                       *driver.Clusters
	table                          *driver.Table[struct{}]
	events                         *engine.Events
}

// New starts nothing.
func New(upper, lower *cluster.Cluster, clusters *driver.Clusters, s *plan.Settings, config Config) (*Controller, error) {
	c := &Controller{
		Config: config, upper: upper, lower: lower, clusters: clusters, table: driver.NewTable[struct{}](clusters, config.Clock, nil),
		gatherer: gatherer{Settings: s, records: record.NewReader(), upperID: upper.ID, lowerID: lower.ID},
	}
	c.unavailable.Store(new(fmt.Errorf("%q has not read the snapshots yet", c.Owner)))
	var errs [4]error
	c.upperSnapshots, errs[0] = open[*volumeSnapshot](upper, c.Upper, snapshotResource, upper.Namespace)
	c.upperContents, errs[1] = open[*content](upper, c.Upper, contentResource, "")
	c.lowerSnapshots, errs[2] = open[*volumeSnapshot](lower, c.Lower, snapshotResource, lower.Namespace)
	c.lowerContents, errs[3] = open[*content](lower, c.Lower, contentResource, "")
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	c.watched = c.upperContents.Observed
	clusters.Listen(func(e driver.Event) {
		if e.Kind == plan.TheUpperContent && e.Object.(*content).Spec.Driver == record.StandInDriver {
			c.table.Enqueue(e.Object.GetName(), true, nil)
		}
	})
	return c, errors.Join(
		driver.Add(clusters, plan.TheUpperSnapshot, c.upperSnapshots.Kind, nil),
		driver.Add(clusters, plan.TheUpperContent, c.upperContents.Kind, upperTopics),
		driver.Add(clusters, plan.TheLowerSnapshot, c.lowerSnapshots.Kind, nil),
		driver.Add(clusters, plan.TheLowerContent, c.lowerContents.Kind, lowerTopics),
	)
}

// Run serves snapshots until ctx is done. Both clusters must have synced.
func (c *Controller) Run(ctx context.Context, events *engine.Events) {
	var all sync.WaitGroup
	defer all.Wait()
	c.events = events
	queue := engine.NewQueue(engine.QueueOptions{Name: "tandem_snapshot_" + c.Owner, Clock: c.Clock})
	c.table.Start(queue, events, "content/")
	for _, run := range []func(context.Context){c.upperSnapshots.Run, c.upperContents.Run, c.lowerSnapshots.Run, c.lowerContents.Run} {
		all.Go(func() { run(ctx) })
	}
	report := events.NewReport()
	// The workers start once the informers have synced, or a lower one has failed: they then show its error on the contents.
	startWorkers := sync.OnceFunc(func() { all.Go(func() { queue.Run(ctx, c.Workers, c.reconcile, c.reconcile) }) })
	defer startWorkers() // Also if ctx ends first, because only queue.Run shuts the queue down.
	failed := func(side string, then func()) func(error) {
		return func(err error) {
			err = fmt.Errorf("%q cannot watch snapshots in the %s cluster: %w: "+
				"install the snapshot CRDs there, and apply deploy/%[2]s-snapshots.yaml", c.Owner, side, err)
			report.Set([]engine.Event{engine.Warning(record.DriverRef(), plan.ReasonCannotWatch, "%v", err)})
			c.setUnavailable(err)
			then()
		}
	}
	above, below := failed("upper", func() {}), failed("lower", startWorkers)
	upperSynced := c.upperSnapshots.AwaitSync(ctx, above) && c.upperContents.AwaitSync(ctx, above)
	if upperSynced && c.lowerSnapshots.AwaitSync(ctx, below) && c.lowerContents.AwaitSync(ctx, below) {
		report.Set(nil)
		c.setUnavailable(nil)
		all.Go(func() { c.reportOrphans(ctx) })
		all.Go(func() { c.refuseGroups(ctx) })
	}
}

func (c *Controller) setUnavailable(err error) {
	c.unavailable.Store(&err)
	c.clusters.Announce(driver.Event{Keys: []loop.Key{availability}})
}

// Counts returns the number of upper contents in each state.
func (c *Controller) Counts() [plan.StateCount]int { return c.table.Counts() }
