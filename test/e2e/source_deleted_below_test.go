package e2e

import (
	"testing"
	"time"

	"github.com/tandem/tandem/syncer"
)

// Until the clone is filled, the disk of its deleted source has the only copy of its data.
func TestDataOfAnUnfilledCloneSurvivesTheDeletionOfEveryLowerClaim(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	f.options.Patience = time.Second
	r := f.start()
	_, data := f.provision("db")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	f.up.deleteClaim("db")
	r.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 })

	f.down.requestDeletion("db")
	f.down.deleteClaim("clone")
	r.await("the clone to be served or lost", func(s syncer.Stats) bool { return s.Pending == 0 && s.Lost+s.BoundWithoutDisk == 1 })
	r.awaitQuiet()
	data.assertIntact()
}
