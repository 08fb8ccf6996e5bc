package syncer_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// queueNames is a metrics provider that notes the names of queues.
type queueNames struct{ sync.Map }

type noMetric struct{}

func (noMetric) Inc()            {}
func (noMetric) Dec()            {}
func (noMetric) Set(float64)     {}
func (noMetric) Observe(float64) {}

func (q *queueNames) NewDepthMetric(name string) workqueue.GaugeMetric {
	q.Store(name, true)
	return noMetric{}
}
func (*queueNames) NewAddsMetric(string) workqueue.CounterMetric           { return noMetric{} }
func (*queueNames) NewRetriesMetric(string) workqueue.CounterMetric        { return noMetric{} }
func (*queueNames) NewLatencyMetric(string) workqueue.HistogramMetric      { return noMetric{} }
func (*queueNames) NewWorkDurationMetric(string) workqueue.HistogramMetric { return noMetric{} }
func (*queueNames) NewUnfinishedWorkSecondsMetric(string) workqueue.SettableGaugeMetric {
	return noMetric{}
}
func (*queueNames) NewLongestRunningProcessorSecondsMetric(string) workqueue.SettableGaugeMetric {
	return noMetric{}
}

// client-go takes one provider for the life of the process.
var queues queueNames

func TestQueueReportsUnderItsOwner(t *testing.T) {
	workqueue.SetProvider(&queues)
	upper, lower := newClusters(t)
	serve(t, connect(upper), connect(lower), validOptions())
	if _, found := queues.Load("tandem_syncer_edge-1"); !found {
		t.Error("no queue has the owner's name")
	}
}

// The clock of a bubble makes this a count of turns, not a measurement.
func TestNewClaimsDoNotKeepTheUpperClientIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const claims, qps, burst = 100, 5, 10
		upper, lower := newClusters(t)
		up, down := connect(upper), connect(lower)
		for _, c := range []syncer.Cluster{up, down} {
			limiter := flowcontrol.NewTokenBucketRateLimiter(qps, burst)
			c.Client.(*fakecluster.Client).Intercept(func(_ context.Context, request fakecluster.Request, run func() error) error {
				if request.IsWrite() {
					limiter.Accept()
				}
				return run()
			})
		}
		s, _ := serve(t, up, down, validOptions())
		for i := range claims {
			create(t, upper.Client("user"), newClaim(fmt.Sprint("db", i)))
		}
		// Each claim takes two writes below, and the one above is made meanwhile.
		time.Sleep((2*claims-burst)*time.Second/qps + time.Second)
		if stats := s.Stats(); stats.Bound != claims {
			t.Errorf("a second after the rate limit allowed for all: %+v", stats)
		}
		settle()
	})
}
