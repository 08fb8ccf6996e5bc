package e2e

import (
	"errors"
	"testing"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// sendPod starts a syncer on a lower cluster, prepares a pod whose claim has no disk yet, and stops the syncer.
func (f *fixture) sendPod(claim string) {
	f.Helper()
	r := f.startWith(upper.syncer, f.down.syncer, f.options)
	f.up.addClaim(claim)
	f.up.awaitBound(claim)
	r.preparePod(f.up.newPod("app", claim))
	r.stop()
}

// It runs alone, because it takes the third cluster back in time.
func TestDiskThatARestoreBelowHasUndoneIsNotReplaced(t *testing.T) {
	f := setUpAlone(t, classes{})
	f.down = f.on(third)
	f.down.addClass(f.id, harness.Driver, waits)
	f.must(third.AddNode(t.Context(), f.id, nil))
	f.sendPod("db")
	snapshot, err := third.SnapshotEtcd(t.Context())
	f.must(err)
	f.down.bindOn("db", f.id)
	data := f.down.write("db")
	f.must(third.RestoreEtcd(t.Context(), snapshot))

	r := f.startWith(upper.syncer, third.syncer, f.options)
	f.down.deleteClaim("db")
	f.up.awaitEvent("db", "VolumeLost", "undid volume "+data.volume)
	_, err = r.PreparePod(t.Context(), f.up.newPod("app", "db"))
	equal(t, "the pod is refused for good", errors.Is(err, syncer.ErrPermanent), true)
	equal(t, "lower claims", len(f.down.allClaims()), 0)
	data.assertIntact()
}

func TestDiskThatIsMadeForADeletedLowerClaimIsKept(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	f.sendPod("db")
	deleted := f.down.requestDeletion("db")
	f.down.selectNode("db", lowerNode)
	data := f.down.write("db")

	f.start()
	f.down.awaitRebound(deleted, data)
	f.down.awaitPolicy(data.volume, remove)
}
