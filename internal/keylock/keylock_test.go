package keylock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

type lockFunc func(context.Context, string) (func(), error)

func shared(m *Map[string]) lockFunc {
	return func(ctx context.Context, key string) (func(), error) {
		if err := m.Acquire(ctx, key, Shared); err != nil {
			return nil, err
		}
		return func() { m.Release(key) }, nil
	}
}

func mustLock(t *testing.T, lock lockFunc, key string) func() {
	t.Helper()
	unlock, err := lock(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return unlock
}

// enqueue asks for the key "a", and returns once the request is held or waits. The channel gets unlock, or nil.
func enqueue(ctx context.Context, lock lockFunc) chan func() {
	result := make(chan func(), 1)
	go func() {
		unlock, _ := lock(ctx, "a")
		result <- unlock
	}()
	synctest.Wait()
	return result
}

func wantAnswered(t *testing.T, requests []chan func(), want ...int) {
	t.Helper()
	synctest.Wait()
	var got []int
	for i, request := range requests {
		if len(request) > 0 {
			got = append(got, i)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("requests %v are answered, want %v", got, want)
	}
}

func TestWaitersAreServedInOrderAndReadersTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Map[string]
		var requests []chan func()
		for _, lock := range []lockFunc{m.Lock, shared(&m), shared(&m), m.Lock, shared(&m)} {
			requests = append(requests, enqueue(t.Context(), lock))
		}
		mustLock(t, m.Lock, "another key")()
		wantAnswered(t, requests, 0)
		(<-requests[0])()
		wantAnswered(t, requests, 1, 2)
		(<-requests[2])()
		wantAnswered(t, requests, 1)
		(<-requests[1])()
		wantAnswered(t, requests, 3)
		(<-requests[3])()
		wantAnswered(t, requests, 4)
		(<-requests[4])()
		if len(m.locks.Items) != 0 {
			t.Errorf("%d keys are kept", len(m.locks.Items))
		}
	})
}

func TestWaiterThatGivesUpLetsThoseBehindItIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Map[string]
		defer mustLock(t, shared(&m), "a")()
		ctx, cancel := context.WithCancel(t.Context())
		requests := []chan func(){enqueue(ctx, m.Lock), enqueue(t.Context(), shared(&m))}
		wantAnswered(t, requests)
		cancel()
		wantAnswered(t, requests, 0, 1)
		if <-requests[0] != nil {
			t.Error("a writer got the lock beside a reader")
		}
	})
}

func TestEndedContextGetsNoLock(t *testing.T) {
	var m Map[string]
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := m.Lock(ctx, "a"); !errors.Is(err, context.Canceled) || len(m.locks.Items) != 0 {
		t.Errorf("got %v and %d held keys, want the context's error and none", err, len(m.locks.Items))
	}
}

func TestSecondUnlockLeavesTheNextHolderAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Map[string]
		unlock := mustLock(t, m.Lock, "a")
		requests := []chan func(){enqueue(t.Context(), m.Lock), enqueue(t.Context(), m.Lock)}
		unlock()
		unlock()
		wantAnswered(t, requests, 0)
	})
}

func TestHoldersExcludeEachOtherWhileOthersGiveUp(t *testing.T) {
	var m Map[int]
	var counts [2]int // The race detector sees a second holder.
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			for i := range 200 {
				ctx, cancel := context.WithCancel(t.Context())
				if worker%2 == 0 {
					go cancel()
				}
				if unlock, err := m.Lock(ctx, i%2); err == nil {
					counts[i%2]++
					unlock()
				}
				cancel()
			}
		})
	}
	group.Wait()
	if total := counts[0] + counts[1]; total < 800 || len(m.locks.Items) != 0 {
		t.Errorf("%d locks were granted and %d keys are kept, want at least 800 and none", total, len(m.locks.Items))
	}
}
