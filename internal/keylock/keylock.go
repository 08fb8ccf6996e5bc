// Package keylock has a lock for each key, for which one can stop waiting.
package keylock

import (
	"context"
	"slices"
	"sync"

	"github.com/tandem/tandem/internal/shrinking"
)

// Mode says whom the holder of a lock keeps out.
type Mode bool

// A Shared lock may have several holders, and an Exclusive one has no other of either mode.
const (
	Exclusive Mode = false
	Shared    Mode = true
)

// Map is a set of locks, one for each key. Waiters are served in the order they came, and nothing is kept for a key
// that nobody holds. The zero value is ready for use.
type Map[K comparable] struct {
	mu    sync.Mutex
	locks shrinking.Map[K, lock]
}

type lock struct {
	holders int
	mode    Mode // That of the holders.
	waiters []*waiter
}

type waiter struct {
	mode    Mode
	granted chan struct{}
}

// Lock waits until nobody else holds key. If ctx has ended, or ends first, it returns ctx.Err(). Calling unlock a
// second time does nothing.
func (m *Map[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	if err := m.Acquire(ctx, key, Exclusive); err != nil {
		return nil, err
	}
	var once sync.Once
	return func() { once.Do(func() { m.Release(key) }) }, nil
}

// Acquire is Lock, in either mode, for a caller that sees to exactly one Release itself. It allocates only to wait.
func (m *Map[K]) Acquire(ctx context.Context, key K, mode Mode) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	l := m.locks.Items[key]
	if len(l.waiters) == 0 && l.take(mode) {
		m.store(key, l)
		m.mu.Unlock()
		return nil
	}
	w := &waiter{mode, make(chan struct{})}
	l.waiters = append(l.waiters, w)
	m.store(key, l)
	m.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	l = m.locks.Items[key]
	if i := slices.Index(l.waiters, w); i >= 0 {
		l.waiters = slices.Delete(l.waiters, i, i+1)
	} else {
		l.holders-- // It was granted just as the context ended.
	}
	m.store(key, l)
	return ctx.Err()
}

// Release gives up what one call of Acquire got.
func (m *Map[K]) Release(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.locks.Items[key]
	l.holders--
	m.store(key, l)
}

// store grants l to the waiters whose turn it is, and keeps it if anyone holds it. m.mu is held.
func (m *Map[K]) store(key K, l lock) {
	for len(l.waiters) > 0 && l.take(l.waiters[0].mode) {
		close(l.waiters[0].granted)
		l.waiters = l.waiters[1:]
	}
	if l.holders == 0 {
		m.locks.Remove(key)
	} else {
		m.locks.Put(key, l)
	}
}

func (l *lock) take(mode Mode) bool {
	if l.holders > 0 && (mode == Exclusive || l.mode == Exclusive) {
		return false
	}
	l.holders, l.mode = l.holders+1, mode
	return true
}
