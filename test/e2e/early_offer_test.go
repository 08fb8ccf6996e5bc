package e2e

import "testing"

func TestOfferMadeBeforeItsClaimIsTakenThoughTheLowerInformerIsBehind(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	data := f.down.addDatabase("legacy")
	var gap watchGap
	r := f.startWith(upper.syncer, gap.wrap(lower.syncer, "persistentvolumeclaims"), f.options)
	gap.begin()
	f.runbook("Restore a disk, or import a claim", 0, "LOWER_CLAIM=legacy")
	f.up.addClaim("db", ofClass(lateClass), toVolume("imported-"+f.id))
	f.up.addClaim("later", ofClass(lateClass))
	f.up.awaitBound("later") // So the syncer has seen the claim before it.
	gap.end()
	f.up.awaitBound("db")
	f.down.assertKeeps(r.lowerName(f.up, "db"), data)
}
