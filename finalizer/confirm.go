package finalizer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const (
	// freeFor is how long a "free" waits to be picked up. It bounds the time in which a new referrer can go unseen.
	freeFor = 30 * time.Second

	// A referrer that only the live list shows may come and go without an event, during a watch gap or outside the
	// informer's scope. So its target is asked about again, less and less often, until the cache catches up.
	minRecheck = 10 * time.Second
	maxRecheck = 5 * time.Minute

	// abandonAfter ends a question whose target nobody has asked about or forgotten.
	abandonAfter = 3 * maxRecheck
)

// A question asks whether anything refers to a target. It is made only for a target seen terminating, and a list
// answers only the questions made before it began.
type question struct {
	uid     types.UID
	asked   time.Time
	answer  sample
	expires time.Time // Zero until there is an answer.
	recheck time.Duration
}

// live answers from a list. When lists are being paced it asks the caller to come back rather than wait: a host with a
// single worker could not otherwise put its other targets' questions before the next list.
func (r *References[T]) live(ctx context.Context, target T) (Hold, error) {
	if target.GetDeletionTimestamp() == nil {
		return Hold{}, errors.New("the references blocker answers only for terminating objects")
	}
	key := cache.MetaObjectToName(target)
	for {
		synced := r.handle.HasSynced()
		r.mu.Lock()
		hold, settled, err := r.answer(key, target.GetUID(), synced)
		listing := r.listing
		if settled {
			r.mu.Unlock()
			return hold, err
		}
		if listing == nil {
			questions := r.beginList()
			r.mu.Unlock()
			if err := r.list(ctx, questions); err != nil {
				return Hold{}, err
			}
			continue
		}
		r.mu.Unlock()
		select {
		case <-listing:
		case <-ctx.Done():
			return Hold{}, ctx.Err()
		}
	}
}

// answer makes sure of a question for the target, and settles the call if that takes no list. r.mu is held.
func (r *References[T]) answer(key cache.ObjectName, uid types.UID, synced bool) (hold Hold, settled bool, err error) {
	if r.closed {
		return Hold{}, true, errClosed
	}
	if found := r.index.lookup(key); synced && found.count > 0 {
		return found.hold(r.kind), true, nil
	}
	q := r.questions[key]
	if q == nil || q.uid != uid {
		q = &question{uid: uid}
		r.questions[key] = q
	}
	now := r.clock.Now()
	q.asked = now
	r.pacer.ask(now)
	switch {
	case now.Before(q.expires):
		if hold = q.answer.hold(r.kind); hold.holds() {
			hold.RetryAfter = q.expires.Sub(now)
		}
		return hold, true, nil
	case !now.Before(r.pacer.next):
		return Hold{}, false, nil
	case r.listErr != nil:
		return Hold{}, true, r.listErr
	default:
		hold = q.answer.hold(r.kind) // What the last list found, if anything, is still the best explanation.
		hold.RetryAfter = r.pacer.next.Sub(now)
		return hold, true, nil
	}
}

// beginList returns the questions that the new list will answer. r.mu is held.
func (r *References[T]) beginList() map[cache.ObjectName]*question {
	now := r.clock.Now()
	open := map[cache.ObjectName]*question{}
	for key, q := range r.questions {
		switch {
		case now.Sub(q.asked) > abandonAfter:
			delete(r.questions, key)
		case !now.Before(q.expires):
			open[key] = q
		}
	}
	r.listing = make(chan struct{})
	r.lists++
	return open
}

func (r *References[T]) list(ctx context.Context, questions map[cache.ObjectName]*question) error {
	found := map[cache.ObjectName]sample{}
	err := r.scan(ctx, func(referrer cache.ObjectName, targets []cache.ObjectName) {
		for _, target := range targets {
			if questions[target] != nil {
				found[target] = found[target].with(referrer)
			}
		}
	})

	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.listing)
	now := r.clock.Now()
	r.listing, r.listErr = nil, nil
	r.pacer.end(now, len(questions))
	if err != nil {
		r.listErrors++
		err = fmt.Errorf("list every %s: %w", r.kind, err)
		if ctx.Err() == nil { // One caller's end is not the others' error.
			r.listErr = err
		}
		return err
	}
	for key, q := range questions {
		q.answer, q.expires = found[key], now.Add(freeFor)
		if q.answer.count > 0 {
			q.recheck = min(max(2*q.recheck, minRecheck), maxRecheck)
			q.expires = now.Add(q.recheck)
		}
	}
	return nil
}

func (r *References[T]) forget(key cache.ObjectName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.questions, key)
}
