package engine

import "k8s.io/client-go/util/workqueue"

// maxOvertakes keeps a steady stream of resyncs from starving new work.
const maxOvertakes = 16

// startedFirst is the order of a work queue, which guards it with its own lock. It puts work that has been started
// ahead of new work.
type startedFirst struct {
	isStarted       func(key string) bool
	started, others workqueue.Queue[string]
	overtakes       int
}

func (q *startedFirst) Touch(string) {}

func (q *startedFirst) Len() int { return q.started.Len() + q.others.Len() }

func (q *startedFirst) Push(key string) {
	if q.isStarted != nil && q.isStarted(key) {
		q.started.Push(key)
	} else {
		q.others.Push(key)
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
