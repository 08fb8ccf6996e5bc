package syncer_test

import (
	"sync"
	"testing"

	"k8s.io/client-go/util/workqueue"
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
