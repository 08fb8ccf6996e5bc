package finalizer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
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
	answer  Hold
	err     error     // Instead of an answer of "free", if a referrer may mean the target and has its key wrong.
	expires time.Time // Zero until there is an answer.
	recheck time.Duration
}

// A scope is the namespaces that one list covers. Each has its own pace, and fails by itself.
type scope struct {
	listing chan struct{} // Non-nil during a live list, and closed at its end.
	err     error         // That of the last list.
	pacer   pacer
}

// scopeOf returns the one namespace to list for a target, or "" for all that the options name.
func (r *References[T]) scopeOf(target cache.ObjectName) string {
	if r.sameNamespace {
		return target.Namespace
	}
	return ""
}

// live answers from a list. When lists are being paced it asks the caller to come back rather than wait: a host with a
// single worker could not otherwise put its other targets' questions before the next list.
func (r *References[T]) live(ctx context.Context, target T) (Hold, error) {
	if target.GetDeletionTimestamp() == nil {
		return Hold{}, errors.New("the references blocker answers only for terminating objects")
	}
	key := cache.MetaObjectToName(target)
	namespace := r.scopeOf(key)
	for {
		synced := r.handle.HasSynced()
		r.mu.Lock()
		s := r.scopes[namespace]
		if s == nil {
			s = &scope{}
			r.scopes[namespace] = s
		}
		hold, settled, err := r.answer(s, key, target.GetUID(), synced)
		listing := s.listing
		if settled {
			r.mu.Unlock()
			return hold, err
		}
		if listing == nil {
			questions := r.beginList(s, namespace)
			r.mu.Unlock()
			if err := r.list(ctx, s, namespace, questions); err != nil {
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
func (r *References[T]) answer(s *scope, key cache.ObjectName, uid types.UID, synced bool) (hold Hold, settled bool, err error) {
	if r.closed {
		return Hold{}, true, errClosed
	}
	if hold := r.index.hold(r.kind, key, uid); synced && hold.holds() {
		return hold, true, nil
	}
	q := r.questions[key]
	if q == nil || q.uid != uid {
		q = &question{uid: uid}
		r.questions[key] = q
	}
	now := r.clock.Now()
	q.asked = now
	s.pacer.ask(now)
	hold = q.answer // Even once it has expired, it is the best explanation.
	hold.By = slices.Clone(hold.By)
	switch {
	case now.Before(q.expires):
		if hold.holds() {
			hold.RetryAfter = q.expires.Sub(now)
		}
		return hold, true, q.err
	case !now.Before(s.pacer.next):
		return Hold{}, false, nil
	case s.err != nil:
		return Hold{}, true, s.err
	default:
		hold.RetryAfter = s.pacer.next.Sub(now)
		return hold, true, nil
	}
}

// beginList returns the questions that the new list will answer. r.mu is held.
func (r *References[T]) beginList(s *scope, namespace string) map[cache.ObjectName]*question {
	now := r.clock.Now()
	open := map[cache.ObjectName]*question{}
	for key, q := range r.questions {
		switch {
		case now.Sub(q.asked) > abandonAfter:
			delete(r.questions, key)
		case !now.Before(q.expires) && r.scopeOf(key) == namespace:
			open[key] = q
		}
	}
	s.listing = make(chan struct{})
	maps.DeleteFunc(r.scopes, func(_ string, other *scope) bool { return other.listing == nil && other.pacer.quiet(now) })
	r.lists++
	return open
}

func (r *References[T]) list(ctx context.Context, s *scope, namespace string, questions map[cache.ObjectName]*question) error {
	found := newIndex()
	miskeyed := map[cache.ObjectName]error{}
	byName := map[string][]cache.ObjectName{}
	for target := range questions {
		byName[target.Name] = append(byName[target.Name], target)
	}
	err := r.scan(ctx, namespace, func(referrer cache.ObjectName, links []link) {
		for _, l := range links {
			key := l.target
			for _, target := range byName[path.Base(key.Name)] {
				if key.Name != target.Name || (key.Namespace == "") != (target.Namespace == "") {
					miskeyed[target] = fmt.Errorf("%s %s refers to namespace %q and name %q, which can match no target, and may mean %s: "+
						"have the targets function return a namespace just if the target has one", r.kind, referrer, key.Namespace, key.Name, target)
				}
			}
		}
		found.set(referrer, slices.DeleteFunc(links, func(l link) bool { return questions[l.target] == nil }))
	})

	r.mu.Lock()
	defer r.mu.Unlock()
	close(s.listing)
	now := r.clock.Now()
	s.listing, s.err = nil, nil
	s.pacer.end(now, len(questions))
	if err != nil {
		r.listErrors++
		err = fmt.Errorf("list every %s: %w", r.kind, err)
		if ctx.Err() == nil { // One caller's end is not the others' error.
			s.err = err
		}
		return err
	}
	for key, q := range questions {
		q.answer, q.expires = found.hold(r.kind, key, q.uid), now.Add(freeFor)
		if q.err = nil; !q.answer.holds() {
			q.err = miskeyed[key]
		}
		if q.answer.holds() || q.err != nil {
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
