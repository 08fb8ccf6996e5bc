package assumecache

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Assumption is the handle to the objects of one call of Assume or AssumeAgain.
type Assumption[T metav1.Object] struct {
	cache *Cache[T]
	parts []entry[T]
	// single backs parts in the usual case of one object, to save an allocation.
	single [1]entry[T]
}

// Assume shows changed copies to all readers, ahead of writing them. It takes all objects or none.
//
// Each must be a deep copy of what Get returns now. The error is the API's Conflict if an object is assumed already or
// the copy is out of date, and NotFound if it is gone. An assumption lasts until it is committed or restored, the
// object changes on the server, or Options.TTL is over.
func (c *Cache[T]) Assume(objs ...T) (*Assumption[T], error) { return c.assume(objs, false) }

// AssumeAgain is Assume for objects that may be assumed already, such as a claim that a second pod shares. It reserves
// nothing against other callers of AssumeAgain, while Assume stays refused until all assumptions have ended.
//
// Readers see the latest assumption that is still open. Each has its own handle and time limit, and restoring one
// leaves the others as they are. A change on the server, or its answer, ends them all.
func (c *Cache[T]) AssumeAgain(objs ...T) (*Assumption[T], error) { return c.assume(objs, true) }

func (c *Cache[T]) assume(objs []T, again bool) (*Assumption[T], error) {
	a := &Assumption[T]{cache: c}
	if a.parts = a.single[:]; len(objs) != 1 {
		a.parts = make([]entry[T], len(objs))
	}
	for i, obj := range objs {
		key, err := keyOf(obj)
		if err != nil {
			return nil, err
		}
		a.parts[i].key, a.parts[i].obj = key, obj
	}
	if err := checkDistinct(a.parts); err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errClosed
	}
	mayHaveEntries := len(objs) != 1 || c.overlay.top(a.parts[0].key) != nil
	if mayHaveEntries { // Settling reads the clock, which the usual case can do without.
		c.settle()
	}
	for i := range a.parts {
		if err := c.admit(&a.parts[i], mayHaveEntries, again); err != nil {
			return nil, err
		}
	}
	for i := range a.parts {
		c.add(&a.parts[i])
	}
	return a, nil
}

// admit checks that e may be assumed, and sets its base and what it covers.
func (c *Cache[T]) admit(e *entry[T], mayHaveEntries, again bool) error {
	stored := c.store.object(e.key)
	var top *entry[T]
	if mayHaveEntries {
		c.review(e.key, stored)
		top = c.overlay.top(e.key)
	}
	e.base = shown(top, stored)
	var cause error
	switch obj := metav1.Object(e.obj); {
	case obj == stored || obj == e.base && top.kind != assumed:
		return fmt.Errorf("assumecache: %s is the cache's own object, which all readers share: change a DeepCopy of it", e.key)
	case e.base == nil:
		return apierrors.NewNotFound(c.options.Resource, e.key.Name)
	case top != nil && top.kind == assumed && !again:
		cause = errors.New("it is assumed already: choose another object, or try again later")
	case obj.GetUID() != e.base.GetUID() || obj.GetResourceVersion() != e.base.GetResourceVersion():
		cause = errors.New("the copy is out of date: get the object again")
	default:
		err := checkSameKind(e.key, obj, e.base)
		if top != nil && top.kind == assumed {
			e.base, e.covered = top.base, top
		}
		return err
	}
	c.stats.Conflicts++
	return apierrors.NewConflict(c.options.Resource, e.key.Name, cause)
}

// Commit replaces an assumed object with the server's answer to writing it, which then shows as after RecordUpdate.
// The handle's other objects stay assumed. An answer that RecordUpdate would refuse, or that is for none of its objects,
// is an error and changes nothing.
//
// Committing an object that was already committed or restored changes nothing. If the assumption has ended by itself,
// the answer counts only if its version proves it newer than what readers see.
func (a *Assumption[T]) Commit(answer T) error {
	key, err := keyOf(answer)
	if err != nil {
		return err
	}
	if a != nil {
		for i := range a.parts {
			if a.parts[i].key == key {
				return a.cache.commit(&a.parts[i], answer)
			}
		}
	}
	return notAssumed(key)
}

func notAssumed(key cache.ObjectName) error {
	return fmt.Errorf("assumecache: %s is not the object that was assumed: commit the answer to writing that one", key)
}

func (c *Cache[T]) commit(p *entry[T], answer T) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	if p.finished {
		return nil
	}
	if err := c.verify(update, p.key, answer); err != nil {
		return err
	}
	p.finished = true
	c.settle()
	if c.resolve(p.key); !p.live && numeric(answer.GetResourceVersion()) == "" {
		return nil
	}
	// An assumption that survives its answer was a write that changed nothing, and no event will follow.
	if recorded := c.record(update, p.key, answer, p); p.live {
		c.end(p, !recorded)
	}
	return nil
}

// Restore takes back the objects that are still assumed under this handle. It leaves committed objects and later
// assumptions alone, so it can be deferred. It does nothing on a nil handle.
func (a *Assumption[T]) Restore() {
	if a == nil || a.cache == nil {
		return
	}
	c := a.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range a.parts {
		p := &a.parts[i]
		if p.finished = true; p.live {
			c.stats.Restored++
			c.end(p, true)
		}
	}
}

// Write assumes objs as Assume does, then passes each in turn to write and commits its answer. If write fails or
// panics, or ctx ends, the objects not yet written are restored. It returns the answers so far, and the error as it is.
//
// write gets the object that readers see, and must not change it. controller-runtime's client does: give it a copy.
func (c *Cache[T]) Write(ctx context.Context, write func(context.Context, T) (T, error), objs ...T) ([]T, error) {
	if write == nil {
		return nil, errors.New("assumecache: the write function is nil")
	}
	a, err := c.Assume(objs...)
	if err != nil {
		return nil, err
	}
	defer a.Restore()
	answers := make([]T, 0, len(objs))
	for i, obj := range objs {
		if err := ctx.Err(); err != nil {
			return answers, err
		}
		answer, err := write(ctx, obj)
		if err != nil {
			return answers, err
		}
		if key, err := keyOf(answer); err != nil || key != a.parts[i].key {
			return answers, cmp.Or(err, notAssumed(key))
		}
		answers = append(answers, answer)
		if err := c.commit(&a.parts[i], answer); err != nil {
			return answers, err
		}
	}
	return answers, nil
}
