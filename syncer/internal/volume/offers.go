package volume

import (
	"context"
	"sync"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// reportOffers warns of the offers that no reconcile gets to see, until ctx is done. It does so on the offered claim too,
// since whoever made the offer may have no access to the upper cluster.
func (c *Controller) reportOffers(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	lowerEvents := engine.StartEvents(ctx, &all, nil, c.lower.Client.CoreV1(), c.Owner, c.Clock)
	upperReport, lowerReport := c.events.NewReport(), lowerEvents.NewReport()
	engine.Every(ctx, c.Clock, c.OrphanInterval, c.offersChanged, func() {
		var above, below []engine.Event
		for _, o := range c.VainOffers(c.look()) {
			event := engine.Warning(*record.IDOf(o.Offered).Ref(), plan.ReasonOfferRefused,
				"the offer of lower claim %s is not taken: %s", cache.MetaObjectToName(o.Offered), o.Why)
			below = append(below, event)
			if event.About = record.DriverRef(); o.To != nil {
				event.About = *record.IDOf(o.To).Ref()
			}
			above = append(above, event)
		}
		upperReport.Set(above)
		lowerReport.Set(below)
	})
}
