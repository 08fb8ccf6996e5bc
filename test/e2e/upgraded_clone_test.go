package e2e

import (
	"testing"

	"github.com/tandem/tandem/syncer"
)

func TestCloneFromTheFirstReleaseKeepsItsSourceWhenItsLowerClaimIsDeleted(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	old := f.oldCommand()
	_, data := f.provision("db")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	old.Kill()
	r := f.start()
	f.down.awaitProtected("db")
	f.down.awaitProtected("clone")
	f.up.deleteClaim("db")
	r.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 })
	f.up.addClaim("db")
	f.up.awaitBound("db")
	f.down.write(r.lowerName(f.up, "db"))

	f.down.deleteClaim("clone")
	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
	f.down.assertHolds("clone", data)
}
