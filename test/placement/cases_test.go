package placement

import (
	"fmt"
	"testing"
	"time"
)

const podsInACase = 6

// addPods adds pods of which every other has two claims, and returns the number of claims.
func (f *fixture) addPods(from, to int) (claims int) {
	for i := from; i < to; i++ {
		names := []string{fmt.Sprint("data-", i), fmt.Sprint("log-", i)}[:1+i%2]
		f.addPodWithClaims(fmt.Sprint("db-", i), names...)
		claims += len(names)
	}
	return claims
}

// awaitAllOn holds the pods to a limit, and logs the time that they took.
func (f *fixture) awaitAllOn(healthy *link, claims int, began time.Time, limit time.Duration) {
	f.Helper()
	for i := range podsInACase {
		f.awaitScheduled(fmt.Sprint("db-", i), healthy)
	}
	took := time.Since(began).Round(100 * time.Millisecond)
	f.Logf("%d pods were on the healthy cluster after %s", podsInACase, took)
	if took > limit {
		f.Errorf("that is more than %s", limit)
	}
	f.check("disks in the healthy cluster", is(len(healthy.disks()), claims))
}

// In these tests the options are the defaults, and every pod prefers the troubled cluster.

func TestPodsAvoidAFullClusterThatSaysSo(t *testing.T) {
	f := setUp(t)
	full, healthy := f.link(tracked, nil), f.link(untracked, nil).start()
	full.setRoom(0)
	full.start()
	began := time.Now()
	f.awaitAllOn(healthy, f.addPods(0, podsInACase), began, time.Minute)
	f.check("writes to the full cluster", is(len(full.below.Requests().Writes()), 0))
}

func TestPodsLeaveAFullClusterThatReportsNothing(t *testing.T) {
	f := setUp(t)
	full, healthy := f.link(untracked, nil), f.link(tracked, nil).start()
	full.setRoom(0)
	full.start()
	began := time.Now()
	f.awaitAllOn(healthy, f.addPods(0, podsInACase), began, time.Minute)
	f.awaitEvent("data-0", "ProvisioningFailed", "has 0 left")
	full.awaitEmpty()
}

func TestPodsLeaveAClusterWithoutQuota(t *testing.T) {
	f := setUp(t)
	limited, healthy := f.link(untracked, nil).start(), f.link(tracked, nil).start()
	limited.setQuota()
	began := time.Now()
	f.awaitAllOn(healthy, f.addPods(0, podsInACase), began, time.Minute)
	f.awaitEvent("data-0", "", "exceeded quota")
	limited.awaitEmpty()
}

func TestPodsWithoutDisksLeaveAClusterThatStopsAnswering(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]struct{ begin, end func(*link) }{
		"refused": {func(l *link) { l.proxy.Cut() }, func(l *link) { l.proxy.Restore() }},
		"silent":  {func(l *link) { l.hangs.Store(true) }, func(l *link) { l.hangs.Store(false) }},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			away := f.link(untracked, held).start()
			healthy := f.link(tracked, nil).start()
			// One pod's disks are under way as the outage begins, so it stays.
			f.addPodWithClaims("early", "early-data", "early-log")
			f.await("the first disks to be under way", func() error { return is(untracked.disks.Held(f.id), 2) })

			outage.begin(away)
			began := time.Now()
			f.awaitAllOn(healthy, f.addPods(0, podsInACase), began, 2*time.Minute)
			away.awaitRoom("0", "0")
			f.awaitEvent("data-0", "LowerClusterUnreachable", away.node)

			untracked.disks.Release(f.id)
			f.await("the first disks to be made with nobody watching", func() error { return is(untracked.disks.Made(f.id), 2) })
			outage.end(away)
			away.awaitRoom(ample, ample)
			f.awaitScheduled("early", away)
			away.awaitNoPlaceholder()
			f.await("only that pod's claims to be left", func() error { return is(len(f.claimsIn(untracked)), 2) })
			f.check("its disks", is(len(away.disks()), 2))
			away.checkNoDiskWasDestroyed()
		})
	}
}
