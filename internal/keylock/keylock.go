// Package keylock has a lock for each key, for which one can stop waiting.
package keylock

import (
	"context"
	"slices"
	"sync"
)

// Map is a set of locks, one for each key. Waiters are served in the order they came, and nothing is kept for a key
// that nobody holds. The zero value is ready for use.
type Map[K comparable] struct {
	mu sync.Mutex
	// queues has, for each key that is held, the requests of its holders and then those of its waiters.
	queues map[K][]*request
}

type request struct {
	shared bool
	held   bool
	// granted is made only for a request that has to wait, and is closed when held is set.
	granted chan struct{}
}

// Lock waits until nobody else holds key. If ctx has ended, or ends first, it returns ctx.Err(). Calling unlock a
// second time does nothing.
func (m *Map[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	return m.acquire(ctx, key, &request{})
}

// RLock is Lock for holders that exclude only the callers of Lock, not each other.
func (m *Map[K]) RLock(ctx context.Context, key K) (unlock func(), err error) {
	return m.acquire(ctx, key, &request{shared: true})
}

func (m *Map[K]) acquire(ctx context.Context, key K, r *request) (unlock func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if granted := m.join(key, r); granted != nil {
		select {
		case <-granted:
		case <-ctx.Done():
			m.leave(key, r) // If the lock was granted just now, this passes it on.
			return nil, ctx.Err()
		}
	}
	return func() { m.leave(key, r) }, nil
}

// join queues r, and returns the channel to wait on, or nil if r holds the lock already.
func (m *Map[K]) join(key K, r *request) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.queues == nil {
		m.queues = map[K][]*request{}
	}
	queue := append(m.queues[key], r)
	m.queues[key] = queue
	if grant(queue); !r.held {
		r.granted = make(chan struct{})
	}
	return r.granted
}

// leave takes r out of the queue, whether it holds the lock or waits for it.
func (m *Map[K]) leave(key K, r *request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	queue := slices.DeleteFunc(m.queues[key], func(other *request) bool { return other == r })
	if len(queue) == 0 {
		delete(m.queues, key)
		return
	}
	m.queues[key] = queue
	grant(queue)
}

// grant gives the lock to the first request and, if that one is shared, to the shared ones right behind it.
func grant(queue []*request) {
	for i, r := range queue {
		if i > 0 && (!r.shared || !queue[0].shared) {
			return
		}
		if !r.held && r.granted != nil {
			close(r.granted)
		}
		r.held = true
	}
}
