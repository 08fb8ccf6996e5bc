package finalizer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"
)

// A Blocker holds terminating objects. It must arrange for a held object to be looked at again: through Watch,
// through [Hold.RetryAfter], or through the host's own event handlers.
type Blocker[T Object] struct {
	// Cached answers from memory, without a request. It is optional. If it says "free", Live is still asked.
	Cached func(ctx context.Context, obj T) (Hold, error)

	// Live answers from the source of truth. It is required, and is asked only when no blocker's Cached holds obj.
	Live func(ctx context.Context, obj T) (Hold, error)

	// Watch calls wake with the key of each object whose answer may have changed, until stop is called. It is
	// optional and must not block.
	Watch func(wake func(cache.ObjectName)) (stop func(), err error)

	// Forget drops what the blocker remembers of an object, once its "free" has been used or the object is gone. It is
	// optional and must not block. A blocker that wraps another must pass it on, or one "free" serves several attempts.
	Forget func(cache.ObjectName)
}

// A Hold says what an object is waiting for. The zero value means that it is free.
type Hold struct {
	// By names what holds the object, such as "Pod default/web". Keep the order stable: a change is a new Event.
	By []string

	// More counts what else holds the object, beyond the names in By.
	More int

	// RetryAfter, if positive, is when to ask again even though nothing woke the object. Set alone, it means that
	// the answer is not known yet, and causes no Event.
	RetryAfter time.Duration

	// Advice, beside By or More, says why the wait will not end by itself, and names the way out. It ends the Event,
	// which is then a Warning.
	Advice string
}

func (h Hold) named() bool { return len(h.By) > 0 || h.More != 0 }
func (h Hold) holds() bool { return h.named() || h.RetryAfter != 0 }

// undecided reports whether a blocker asked for time without naming anything.
func undecided(outcome Outcome, err error) bool {
	return err == nil && outcome.State == Blocked && !outcome.named()
}

// askBlockers asks every cache before any live source, so that no request is made while any cache holds obj.
func (g *Guard[T]) askBlockers(ctx context.Context, obj T) (Hold, error) {
	if hold, err := g.askCaches(ctx, obj); err != nil || hold.holds() {
		return hold, err
	}
	for _, blocker := range g.options.Blockers {
		if hold, err := ask(ctx, blocker.Live, obj); err != nil || hold.holds() {
			return hold, err
		}
	}
	// A live "free" is good for one attempt. If a cleanup is not done, the next attempt reads again.
	if err := g.forgetAnswers(ctx, cache.MetaObjectToName(obj)); err != nil {
		return Hold{}, fmt.Errorf("blocker failed: %w", err)
	}
	return Hold{}, nil
}

func (g *Guard[T]) askCaches(ctx context.Context, obj T) (Hold, error) {
	var all Hold
	for _, blocker := range g.options.Blockers {
		if blocker.Cached == nil {
			continue
		}
		hold, err := ask(ctx, blocker.Cached, obj)
		if err != nil {
			return Hold{}, err
		}
		// One piece of advice at a time fits an Event. The next shows once that one has been followed.
		all = Hold{append(all.By, hold.By...), all.More + hold.More, soonest(all.RetryAfter, hold.RetryAfter), cmp.Or(all.Advice, hold.Advice)}
	}
	return all, nil
}

func ask[T Object](ctx context.Context, check func(context.Context, T) (Hold, error), obj T) (Hold, error) {
	hold, err := contain(ctx, func() (Hold, error) { return check(ctx, obj) })
	if err != nil {
		return Hold{}, fmt.Errorf("blocker failed: %w", err)
	}
	hold.RetryAfter = soonest(0, hold.RetryAfter)
	return hold, nil
}

func (g *Guard[T]) forgetAnswers(ctx context.Context, key cache.ObjectName) error {
	var errs []error
	for _, blocker := range g.options.Blockers {
		if blocker.Forget != nil {
			_, err := contain(ctx, func() (struct{}, error) { blocker.Forget(key); return struct{}{}, nil })
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
