package versioncache

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/keylock"
)

// ReadLock keeps this cache's writers away from one object. It is for use by one goroutine.
type ReadLock struct {
	table *table
	entry *entry // Nil once unlocked.
}

// WriteLock is the sole right to write one object, for calls that [Cache.Update] and its siblings do not fit. The
// object's events are held back until Unlock. It is for use by one goroutine.
//
// Record only writes that succeeded. A record that is made after Unlock, or is of nil or of another object, is
// ignored, so its event is delivered.
type WriteLock[T Object] struct {
	table *table
	entry *entry // Nil once unlocked.
}

// RLock waits until no one writes the object, or ctx ends. Readers do not exclude each other or delay events.
func (c *Cache[T]) RLock(ctx context.Context, name cache.ObjectName) (*ReadLock, error) {
	e, err := c.table.lock(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	return &ReadLock{c.table, e}, nil
}

// Lock waits until no one else has locked the object, or ctx ends.
func (c *Cache[T]) Lock(ctx context.Context, name cache.ObjectName) (*WriteLock[T], error) {
	e, err := c.table.lock(ctx, name, &record{op: opUnknown, skip: true})
	if err != nil {
		return nil, err
	}
	return &WriteLock[T]{c.table, e}, nil
}

// LastWrite returns the version that we last wrote, or that we deleted the object. It returns neither if the cache
// has forgotten the write, as it does once the event has come and the object is not locked.
func (l *ReadLock) LastWrite() (version string, deleted bool) { return l.table.lastWrite(l.entry) }

// Unlock gives up the lock. Further calls do nothing.
func (l *ReadLock) Unlock() {
	if e := l.entry; e != nil {
		l.entry = nil
		l.table.mu.Lock()
		defer l.table.mu.Unlock()
		l.table.leave(e)
		l.table.locks.Release(e.key)
	}
}

// LastWrite is like [ReadLock.LastWrite].
func (l *WriteLock[T]) LastWrite() (version string, deleted bool) { return l.table.lastWrite(l.entry) }

// RecordCreate records the server's answer to a create.
func (l *WriteLock[T]) RecordCreate(answer T, mode Mode) { l.record(answer, creating(mode)) }

// RecordUpdate records the server's answer to an update or patch that carried the version precondition. If it
// carried none, pass "": its event is then delivered whatever the mode.
func (l *WriteLock[T]) RecordUpdate(precondition string, answer T, mode Mode) {
	l.record(answer, updating(precondition, mode))
}

// RecordDelete records a delete that carried the UID of obj as a precondition.
func (l *WriteLock[T]) RecordDelete(obj T, mode Mode) { l.record(obj, deleting(obj, mode)) }

func (l *WriteLock[T]) record(obj T, intent record) {
	if l.entry == nil || present(obj) == nil || cache.MetaObjectToName(obj) != l.entry.key {
		return
	}
	l.table.mu.Lock()
	defer l.table.mu.Unlock()
	l.table.add(l.entry, new(intent.answered(obj)))
}

// Unlock gives up the lock and lets the events go that were held back. Further calls do nothing.
func (l *WriteLock[T]) Unlock() {
	if e := l.entry; e != nil {
		l.entry = nil
		l.table.unlock(e, &record{})
	}
}

func (t *table) lastWrite(e *entry) (version string, deleted bool) {
	if e == nil {
		return "", false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case e.last.op == opNone || e.last.deadline <= t.now():
		return "", false
	case e.last.op == opDelete || e.last.op == opRelease:
		return "", true
	default:
		return e.last.to, false
	}
}

// lock locks key for a write with the given intent, or for reading if that is nil.
func (t *table) lock(ctx context.Context, key cache.ObjectName, intent *record) (*entry, error) {
	if key.Name == "" {
		return nil, errors.New("versioncache: the object has no name")
	}
	// The entry is kept from now on, so that whoever had to wait learns of the write that they waited for.
	t.mu.Lock()
	e := t.use(key)
	t.mu.Unlock()

	mode := keylock.Exclusive
	if intent == nil {
		mode = keylock.Shared
	}
	err := t.locks.Acquire(ctx, key, mode)

	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.leave(e)
		return nil, fmt.Errorf("versioncache: lock %s: %w", key, err)
	}
	if intent != nil {
		e.writing, e.intent = true, *intent
	}
	return e, nil
}

func (t *table) leave(e *entry) {
	e.users--
	t.tidy(e)
}

// unlock ends a write with the outcome r, which is zero if there is nothing to record.
func (t *table) unlock(e *entry, r *record) {
	t.mu.Lock()
	t.add(e, r)
	held := e.held
	// Held events reach their handlers' queues before the entry can go, so that no later event overtakes them.
	for i := range held {
		switch h, deliver := &held[i], t.settle(e, &held[i].event); {
		case h.handler == nil:
			h.verdict <- deliver
		case deliver:
			h.handler.enqueue(h.notification)
		}
	}
	e.writing, e.held, e.seen.op = false, nil, opNone
	t.leave(e)
	t.mu.Unlock()
	t.locks.Release(e.key)

	for i := range held {
		if h := held[i].handler; h != nil {
			defer h.drainIfIdle() // Deferred, so that one handler's panic costs the others nothing.
		}
	}
}
