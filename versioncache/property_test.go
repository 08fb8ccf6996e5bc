package versioncache_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/versioncache"
)

// change is one write to the model's server.
type change struct {
	obj  object
	gone bool
	ours bool // Made in Skip mode with a precondition, answered, and complete in itself.
}

// sent is an event, and whether it is the event of a change that is ours and of nothing else.
type sent struct {
	call string
	ours *bool
}

// model is a server with one object name, and an informer that lags behind it.
type model struct {
	rig
	t       *testing.T
	rand    *rand.Rand
	version int
	stored  object
	cached  object
	backlog []*change
	sent    []sent
}

func (m *model) commit(obj object, gone bool) *change {
	m.version++
	obj = obj.DeepCopy()
	obj.ResourceVersion = strconv.Itoa(m.version)
	if m.stored = obj; gone {
		m.stored = nil
	}
	m.backlog = append(m.backlog, &change{obj: obj, gone: gone})
	return m.backlog[len(m.backlog)-1]
}

// write makes a random valid change and returns it with the server's answer.
func (m *model) write(remove bool) (*change, object) {
	obj := m.stored.DeepCopy()
	switch {
	case obj == nil:
		obj = at("a", types.UID(fmt.Sprint("uid-", m.version)), 0)
		if m.rand.IntN(2) == 0 {
			obj.Finalizers = []string{"x/y"}
		}
	case remove && len(obj.Finalizers) == 0:
		return m.commit(obj, true), nil
	case remove:
		terminating(obj, obj.Finalizers...)
	case obj.DeletionTimestamp != nil && m.rand.IntN(2) == 0:
		return m.commit(obj, true), terminating(obj)
	}
	c := m.commit(obj, false)
	return c, c.obj
}

func (m *model) mayDelete() bool {
	return m.stored != nil && m.stored.DeletionTimestamp == nil && m.rand.IntN(3) == 0
}

func (m *model) ownWrite() {
	ctx, base, remove := m.t.Context(), m.stored, m.mayDelete()
	mode := []versioncache.Mode{versioncache.Deliver, versioncache.Skip, versioncache.Skip}[m.rand.IntN(3)]
	call := func(context.Context) (object, error) {
		defer m.meanwhile()
		if m.meanwhile(); m.stored != base {
			return nil, errLost // A conflict.
		}
		c, answer := m.write(remove)
		if m.rand.IntN(5) == 0 {
			return answer, errLost
		}
		c.ours = mode == versioncache.Skip && (c.gone || !remove)
		return answer, nil
	}
	switch {
	case base == nil:
		_, _ = m.versions.Create(ctx, v(0), mode, call)
	case remove:
		_ = m.versions.Delete(ctx, base, mode, func(ctx context.Context) error { _, err := call(ctx); return err })
	case m.cached != nil && m.rand.IntN(4) == 0:
		_, _ = m.versions.UpdateUnconditionally(ctx, m.cached, answer(m.stored)) // It changes nothing.
	default:
		_, _ = m.versions.Update(ctx, base, mode, call)
	}
}

// meanwhile lets others write and the informer work.
func (m *model) meanwhile() {
	for m.rand.IntN(2) == 0 {
		switch n := m.rand.IntN(10); {
		case n < 2:
			m.write(m.mayDelete())
		case n < 3:
			m.relist()
		case n < 4 && m.cached != nil:
			m.send(m.cached, false, new(false))
		case len(m.backlog) > 0:
			m.watch()
		}
	}
}

func (m *model) watch() {
	c := m.backlog[0]
	m.backlog = m.backlog[1:]
	m.send(c.obj, c.gone, &c.ours)
}

func (m *model) relist() {
	missed := m.backlog
	m.backlog = nil
	switch {
	case m.stored != nil && len(missed) > 0 && (len(missed) == 1 || m.cached == nil && missed[len(missed)-2].gone):
		// One change, or a create after objects that came and went unseen, looks just as it does on a watch.
		m.send(m.stored, false, &missed[len(missed)-1].ours)
	case m.stored != nil:
		m.send(m.stored, false, new(false))
	case m.cached != nil:
		m.sent = append(m.sent, sent{"tombstone default/a", new(false)})
		m.events.OnDelete(cache.DeletedFinalStateUnknown{Key: "default/a", Obj: m.cached})
		m.cached = nil
	}
}

func (m *model) send(obj object, gone bool, ours *bool) {
	described := &recorder{}
	for _, h := range []cache.ResourceEventHandler{described, m.events} {
		switch {
		case gone:
			h.OnDelete(obj)
		case m.cached == nil:
			h.OnAdd(obj, false)
		default:
			h.OnUpdate(m.cached, obj)
		}
	}
	m.sent = append(m.sent, sent{described.calls[0], ours})
	if m.cached = obj; gone {
		m.cached = nil
	}
}

func TestExactlyTheEventsThatAreNotOursAreDelivered(t *testing.T) {
	var total versioncache.Stats
	for seed := range uint64(1000) {
		m := &model{rig: newRig(t, versioncache.Options{}), t: t, rand: rand.New(rand.NewPCG(seed, 0))}
		for range 30 {
			m.ownWrite()
			m.meanwhile()
		}
		m.write(false) // A last event, which ends any write that a relist has hidden.
		for len(m.backlog) > 0 {
			m.watch()
		}
		var want []string
		for _, s := range m.sent {
			if !*s.ours {
				want = append(want, s.call)
			}
		}
		m.expect(t, want...)
		if m.expectEntries(t, 0); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
		total.Skipped += m.versions.Stats().Skipped
		total.Delivered += m.versions.Stats().Delivered
	}
	if total.Skipped < 5000 || total.Delivered < 5000 {
		t.Errorf("the runs cover too little: %+v", total)
	}
}

func TestConcurrentWritersLoseNothingAndKeepEachObjectInOrder(t *testing.T) {
	type update struct{ from, to object }
	var (
		mu       sync.Mutex
		version  = 1
		stored   = map[string]object{"a": at("a", "a", 1), "b": at("b", "b", 1)}
		want     = map[string][]string{}
		got      = map[string][]string{} // Unguarded, so that the race detector sees concurrent calls.
		watch    = make(chan update, 8)
		versions = newCache(t, versioncache.Options{})
	)
	handler := versions.TypedHandler(cache.TypedResourceEventHandlerFuncs[object]{
		UpdateFunc: func(_, obj object) { got[obj.Name] = append(got[obj.Name], obj.ResourceVersion) },
	})
	var informer, writers sync.WaitGroup
	informer.Go(func() {
		for u := range watch {
			handler.OnUpdate(u.from, u.to)
		}
	})
	for seed := range uint64(8) {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 500 {
				name, lose := string(rune('a'+random.IntN(2))), random.IntN(3) == 0
				mu.Lock()
				base := stored[name]
				mu.Unlock()
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(2000))*time.Microsecond)
				_, _ = versions.Update(ctx, base, versioncache.Skip, func(context.Context) (object, error) {
					defer runtime.Gosched()
					mu.Lock()
					defer mu.Unlock()
					version++
					from, to := stored[name], at(name, base.UID, version)
					stored[name] = to
					watch <- update{from, to}
					if lose || from != base {
						want[name] = append(want[name], to.ResourceVersion)
						return nil, errLost
					}
					return to, nil
				})
				cancel()
			}
		})
	}
	writers.Wait()
	close(watch)
	informer.Wait()
	for name := range stored {
		if len(want[name]) == 0 || !slices.Equal(got[name], want[name]) {
			t.Errorf("%s: delivered %v, want %v", name, got[name], want[name])
		}
	}
	if stats := versions.Stats(); stats.Entries != 0 || stats.Skipped == 0 {
		t.Errorf("stats are %+v, want no entries and some skipped", stats)
	}
}
