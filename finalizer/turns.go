package finalizer

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/client-go/tools/cache"
)

// turns lets one goroutine at a time work on each object. The zero value is ready for use.
type turns struct {
	mu sync.Mutex
	// taken has the objects being worked on. The first waiter makes the channel, which is closed as the turn ends.
	taken map[cache.ObjectName]chan struct{}
}

func (t *turns) take(ctx context.Context, key cache.ObjectName) error {
	for ended := t.try(key); ended != nil; ended = t.try(key) {
		select {
		case <-ended:
		case <-ctx.Done():
			return fmt.Errorf("wait for the attempt under way: %w", ctx.Err())
		}
	}
	return nil
}

// try takes the turn and returns nil, or returns a channel to wait on.
func (t *turns) try(key cache.ObjectName) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.taken == nil {
		t.taken = map[cache.ObjectName]chan struct{}{}
	}
	ended, busy := t.taken[key]
	if busy && ended == nil {
		ended = make(chan struct{})
	}
	t.taken[key] = ended
	return ended
}

func (t *turns) end(key cache.ObjectName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if ended := t.taken[key]; ended != nil {
		close(ended)
	}
	delete(t.taken, key)
}
