package versioncache

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	var none T
	o := present(obj)
	if err := check(o, mode, write != nil); err != nil {
		return none, err
	}
	if o.GetName() == "" {
		return c.createUnnamed(ctx, mode, write)
	}
	e, err := c.table.lock(ctx, cache.MetaObjectToName(o), &record{op: opCreate, skip: mode == Skip})
	if err != nil {
		return none, err
	}
	var outcome record
	defer c.table.unlock(e, &outcome)
	answer, err := write(ctx)
	if o := present(answer); err == nil && o != nil {
		outcome = created(o, mode)
		if o.GetNamespace() != e.key.Namespace {
			c.table.addUnlocked(o, &outcome)
			outcome = record{}
		}
	}
	return answer, err
}

func (c *Cache[T]) createUnnamed(ctx context.Context, mode Mode, write func(context.Context) (T, error)) (T, error) {
	answer, err := write(ctx)
	if o := present(answer); err == nil && o != nil {
		c.table.addUnlocked(o, new(created(o, mode)))
	}
	return answer, err
}

// Update locks base, calls write, records the answer and unlocks. It returns what write returns.
//
// write must make one request that carries the version of base as its precondition: an update, a status update, or a
// patch that names the version. Retry conflicts around Update, not inside write. For a request without the
// precondition use [Cache.UpdateUnconditionally]. base is read before write is called, so write may change it in place.
func (c *Cache[T]) Update(ctx context.Context, base T, mode Mode, write func(context.Context) (T, error)) (T, error) {
	return c.update(ctx, base, mode, true, write)
}

func (c *Cache[T]) update(ctx context.Context, base T, mode Mode, conditional bool, write func(context.Context) (T, error)) (T, error) {
	var none T
	o := present(base)
	if err := check(o, mode, write != nil); err != nil {
		return none, err
	}
	from := o.GetResourceVersion()
	e, err := c.table.lock(ctx, cache.MetaObjectToName(o), &record{op: opUpdate, skip: mode == Skip && from != "", from: from})
	if err != nil {
		return none, err
	}
	var outcome record
	defer c.table.unlock(e, &outcome)
	answer, err := write(ctx)
	if o := present(answer); err == nil && o != nil {
		outcome.updated(from, o, mode)
		outcome.unsure = outcome.unsure || !conditional
		if o.GetNamespace() != e.key.Namespace {
			c.table.addUnlocked(o, &outcome)
			outcome = record{}
		}
	}
	return answer, err
}

// UpdateUnconditionally is [Cache.Update] for an update, patch or apply without a version precondition. Its event is
// always delivered: if such a request changes nothing, the answer has the version of whoever wrote last, and looks
// just like a change of ours. The write still takes its turn and counts for [Cache.Stale].
func (c *Cache[T]) UpdateUnconditionally(ctx context.Context, obj T, write func(context.Context) (T, error)) (T, error) {
	return c.update(ctx, obj, Deliver, false, write)
}

// Delete locks obj, calls write, records the deletion and unlocks. It returns what write returns.
//
// write must delete obj with its UID as a precondition, and must return NotFound rather than hide it. If finalizers or
// a grace period keep the object, the update that marks it is delivered, and so is its removal by someone else.
// There is no answer to learn the key from, so obj must have its namespace.
func (c *Cache[T]) Delete(ctx context.Context, obj T, mode Mode, write func(context.Context) error) error {
	o := present(obj)
	if err := check(o, mode, write != nil); err != nil {
		return err
	}
	intent := deleted(o, mode)
	e, err := c.table.lock(ctx, cache.MetaObjectToName(o), &intent)
	if err != nil {
		return err
	}
	var outcome record
	defer c.table.unlock(e, &outcome)
	if err = write(ctx); err == nil {
		outcome = intent
	}
	return err
}

func check(obj metav1.Object, mode Mode, hasWrite bool) error {
	switch {
	case obj == nil:
		return errors.New("versioncache: the object is nil")
	case mode != Skip && mode != Deliver:
		return fmt.Errorf("versioncache: mode %d is neither Skip nor Deliver", mode)
	case !hasWrite:
		return errors.New("versioncache: the write function is nil")
	default:
		return nil
	}
}
