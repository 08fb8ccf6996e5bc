package placement

import (
	"fmt"
	"testing"
	"time"
)

// In these tests a pod has a clone and a new claim, and prefers the lower cluster that does not have the source.

func TestPodRunsWhereItsSourceIsWithDefaultSettings(t *testing.T) {
	f := setUp(t)
	preferred, home := f.link(tracked, nil).withDefaults().start(), f.link(untracked, nil).withDefaults().start()
	home.addSource("source")
	f.addClaim("clone", cloneOf("source"))
	f.addClaim("log")
	f.addPod("db", "clone", "log")

	f.awaitScheduled("db", home)
	home.checkHolds("clone", "source")
	f.check("writes to the preferred cluster", is(len(preferred.below.Requests().Writes()), 0))
}

func TestPodsWithAllCapabilitiesGoToTheirSourceWithinNinetySeconds(t *testing.T) {
	f := setUp(t)
	preferred, home := f.link(tracked, nil).start(), f.link(untracked, nil).start()
	home.addSource("source")
	began := time.Now()
	for i := range podsInACase {
		clone, log := fmt.Sprint("clone-", i), fmt.Sprint("log-", i)
		f.addClaim(clone, cloneOf("source"))
		f.addClaim(log)
		f.addPod(fmt.Sprint("db-", i), clone, log)
	}

	f.awaitAllOn(home, 1+2*podsInACase, began, 90*time.Second)
	for i := range podsInACase {
		home.checkHolds(fmt.Sprint("clone-", i), "source")
	}
	home.checkNoDiskWasDestroyed()
	f.check("disks made in the preferred cluster", is(tracked.disks.Made(f.id), 0))
	preferred.awaitEmpty()
}
