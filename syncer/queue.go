package syncer

import (
	"time"

	"k8s.io/client-go/util/workqueue"
)

// newQueue puts volumes that have a lower claim ahead of claims that have yet to get one. In plain order, a burst of new
// claims would keep every worker waiting for the lower client's rate limit, while the upper client's went unused.
func (s *Syncer) newQueue() workqueue.TypedRateLimitingInterface[string] {
	name, clock := "tandem_syncer_"+s.options.Owner, s.options.Clock
	order := &startedFirst{
		isStarted: func(volume string) bool { return len(s.lowerClaims.byIndex(indexByUpperVolume, volume)) > 0 },
		started:   workqueue.DefaultQueue[string](),
		others:    workqueue.DefaultQueue[string](),
	}
	plain := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Name: name, Clock: clock, Queue: order})
	return workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 30*time.Second),
		workqueue.TypedRateLimitingQueueConfig[string]{
			DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Name: name, Clock: clock, Queue: plain}),
		})
}

// maxOvertakes keeps a steady stream of resyncs from starving new claims.
const maxOvertakes = 16

// startedFirst is the order of a work queue, which guards it with its own lock.
type startedFirst struct {
	isStarted       func(volume string) bool
	started, others workqueue.Queue[string]
	overtakes       int
}

func (q *startedFirst) Touch(string) {}

func (q *startedFirst) Len() int { return q.started.Len() + q.others.Len() }

func (q *startedFirst) Push(volume string) {
	if q.isStarted(volume) {
		q.started.Push(volume)
	} else {
		q.others.Push(volume)
	}
}

func (q *startedFirst) Pop() string {
	if q.started.Len() > 0 && (q.overtakes < maxOvertakes || q.others.Len() == 0) {
		q.overtakes = min(q.overtakes+1, maxOvertakes)
		return q.started.Pop()
	}
	q.overtakes = 0
	return q.others.Pop()
}
