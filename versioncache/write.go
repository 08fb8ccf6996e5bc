package versioncache

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/tools/cache"
)

// Mode says what becomes of the event that a write causes.
type Mode int

const (
	// Deliver passes the event on, for a controller that relies on being woken for its next step.
	Deliver Mode = iota
	// Skip drops the event if it is certain to be ours alone.
	Skip
)

// Create locks obj, calls write, which creates it, records the answer and unlocks. It returns what write returns.
//
// The write is recorded under the answer's key. If obj lacks that key, because its name is generated or the client
// supplies its namespace, it cannot be locked, and its event is skipped only if it comes after the answer.
func (c *Cache[T]) Create(ctx context.Context, obj T, mode Mode, write func(context.Context) (T, error)) (T, error) {
	return c.write(ctx, obj, mode, write, func() record { return creating(mode) })
}

// Update locks base, calls write, records the answer and unlocks. It returns what write returns.
//
// write must make one request that carries the version of base as its precondition: an update, a status update, or a
// patch that names the version. Retry conflicts around Update, not inside write. For a request without the
// precondition use [Cache.UpdateUnconditionally]. base is read before write is called, so write may change it in place.
func (c *Cache[T]) Update(ctx context.Context, base T, mode Mode, write func(context.Context) (T, error)) (T, error) {
	return c.write(ctx, base, mode, write, func() record { return updating(base.GetResourceVersion(), mode) })
}

// UpdateUnconditionally is [Cache.Update] for an update, patch or apply without a version precondition. Its event is
// always delivered: if such a request changes nothing, the answer has the version of whoever wrote last, and looks
// just like a change of ours. The write still takes its turn and counts for [Cache.Stale].
func (c *Cache[T]) UpdateUnconditionally(ctx context.Context, obj T, write func(context.Context) (T, error)) (T, error) {
	return c.write(ctx, obj, Deliver, write, func() record { return record{op: opUpdate, unsure: true, from: obj.GetResourceVersion()} })
}

// Delete locks obj, calls write, records the deletion and unlocks. It returns what write returns.
//
// write must delete obj with its UID as a precondition, and must return NotFound rather than hide it. If finalizers or
// a grace period keep the object, the update that marks it is delivered, and so is its removal by someone else.
// There is no answer to learn the key from, so obj must have its namespace.
func (c *Cache[T]) Delete(ctx context.Context, obj T, mode Mode, write func(context.Context) error) error {
	if write == nil {
		return errNilWrite
	}
	_, err := c.write(ctx, obj, mode, func(ctx context.Context) (T, error) { return obj, write(ctx) }, func() record { return deleting(obj, mode) })
	return err
}

var errNilWrite = errors.New("versioncache: the write function is nil")

// write calls intend only once the arguments are known to be good.
func (c *Cache[T]) write(ctx context.Context, obj T, mode Mode, write func(context.Context) (T, error), intend func() record) (answer T, err error) {
	switch {
	case present(obj) == nil:
		return answer, errors.New("versioncache: the object is nil")
	case mode != Skip && mode != Deliver:
		return answer, fmt.Errorf("versioncache: mode %d is neither Skip nor Deliver", mode)
	case write == nil:
		return answer, errNilWrite
	}
	var outcome record
	key, intent := cache.MetaObjectToName(obj), intend()
	if nameIsGenerated := intent.op == opCreate && key.Name == ""; !nameIsGenerated {
		e, err := c.table.lock(ctx, key, &intent)
		if err != nil {
			return answer, err
		}
		defer c.table.unlock(e, &outcome)
	}
	answer, err = write(ctx)
	switch o := present(answer); {
	case err != nil || o == nil:
	case key.Name != "" && key.Namespace == o.GetNamespace():
		outcome = intent.answered(o)
	default:
		c.table.addUnlocked(o, new(intent.answered(o)))
	}
	return answer, err
}
