package versioncache_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tandem/tandem/versioncache"
)

func TestLockIsGrantedInTurnAndSharedByReaders(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		release := make(chan struct{})
		hold := func(name string, lock interface{ Unlock() }, err error) {
			if err != nil {
				t.Error(err)
				return
			}
			r.note("%s", name)
			<-release
			lock.Unlock()
			lock.Unlock()
		}
		read := func() { lock, err := r.versions.RLock(t.Context(), keyA); hold("read", lock, err) }
		write := func() { lock, err := r.versions.Lock(t.Context(), keyA); hold("write", lock, err) }
		for _, next := range []func(){read, read, write, write, read, read} {
			go next()
			synctest.Wait()
		}
		for _, holders := range [][]string{{"read", "read"}, {"write"}, {"write"}, {"read", "read"}} {
			r.expect(t, holders...)
			for range holders {
				r.expect(t)
				release <- struct{}{}
				synctest.Wait()
			}
		}
	})
}

func TestWaitingForALockHonoursTheContext(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		first, err := r.versions.RLock(t.Context(), keyA)
		must(t, err)
		defer first.Unlock()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		write := func() {
			_, err := r.versions.Update(ctx, v(5), versioncache.Skip, func(context.Context) (object, error) {
				t.Error("wrote without the lock")
				return nil, nil
			})
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("Update returned %v, want the context's error", err)
			}
		}
		go write()
		synctest.Wait()
		second, err := r.versions.RLock(t.Context(), keyA) // Queued behind the writer, until that gives up.
		must(t, err)
		second.Unlock()
		first.Unlock()
		write()
	})
}

func TestRecordsMadeUnderALockAreSkipped(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		lock, err := r.versions.Lock(t.Context(), keyA)
		must(t, err)
		expectLast := func(wantVersion string, wantDeleted bool) {
			t.Helper()
			if version, deleted := lock.LastWrite(); version != wantVersion || deleted != wantDeleted {
				t.Errorf("last write is %q, %t; want %q, %t", version, deleted, wantVersion, wantDeleted)
			}
		}
		expectLast("", false)
		r.events.OnAdd(v(5), false)
		lock.RecordCreate(v(5), versioncache.Skip)
		lock.RecordUpdate("5", v(6), versioncache.Skip)
		lock.RecordUpdate("", v(7), versioncache.Skip)
		lock.RecordUpdate("7", at("b", "first", 8), versioncache.Skip)
		lock.RecordUpdate("7", nil, versioncache.Skip)
		expectLast("7", false)
		lock.RecordDelete(v(8), versioncache.Skip)
		expectLast("", true)
		lock.Unlock()
		lock.RecordUpdate("7", v(8), versioncache.Skip)
		expectLast("", false)

		r.events.OnUpdate(v(5), v(6))
		r.events.OnUpdate(v(6), v(7))
		r.events.OnUpdate(v(7), v(8))
		r.events.OnDelete(v(9))
		r.expect(t, "update a 6-7", "update a 7-8")
	})
}

func TestReadLockKeepsTheLastWriteKnownAfterItsEvent(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		update(t, r.versions, v(5), v(6))
		lock, err := r.versions.RLock(t.Context(), keyA)
		must(t, err)
		defer lock.Unlock()
		r.events.OnUpdate(v(5), v(6))
		r.events.OnUpdate(v(6), v(7))
		r.expect(t, "update a 6-7")
		if version, _ := lock.LastWrite(); version != "6" || !r.versions.Stale(v(5)) {
			t.Errorf("last write is %q, version 5 stale: %t; want 6 and true", version, r.versions.Stale(v(5)))
		}
	})
}
