package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tandem/tandem/test/harness"
)

// shortTurns is a Patience with which a syncer leaves a claim to another for two seconds.
const shortTurns = 250 * time.Millisecond

func TestTwoSyncersOnOneImmediateClassMakeOneDiskForEachClaim(t *testing.T) {
	f := setUp(t, classes{})
	below, options := f.second()
	a, b := f.start(), f.startWith(upper.syncer, third.syncer, options)
	const claims = 12
	for i := range claims {
		f.up.addClaim(fmt.Sprint("db", i))
	}
	harness.Eventually(t, "one disk for each claim", func() error {
		x, y := a.Stats(), b.Stats()
		disks, lowerClaims := len(lower.disks.Disks(f.id))+len(third.disks.Disks(f.id)), len(f.down.allClaims())+len(below.allClaims())
		if x.Bound+y.Bound != claims || x.Pending+y.Pending+x.Orphans+y.Orphans > 0 || disks != claims || lowerClaims != claims {
			return fmt.Errorf("%d disks, %d lower claims, %+v, %+v", disks, lowerClaims, x, y)
		}
		return nil
	})
	equal(t, "disks made", lower.disks.Made(f.id)+third.disks.Made(f.id), claims)
	sent := append(a.below.Requests().Writes(), b.below.Requests().Writes()...)
	equal(t, "lower claims made", len(sent.Where(func(q harness.Request) bool { return q.Verb == "create" })), claims)
	for _, claim := range f.up.allClaims() {
		winner := map[string]side{f.id: f.down, options.Owner: below}[f.up.volume(claim.Spec.VolumeName).Labels["tandem.internal/owner"]]
		winner.write(claim.Name).assertIntact()
	}
}

func TestAnotherSyncerServesAClaimWhoseFirstIsRefused(t *testing.T) {
	f := setUp(t, classes{})
	below, options := f.second()
	options.Patience = time.Hour // It does not get the claim by waiting.
	answer := make(chan struct{})
	harness.MutatingWebhook(t, lower.Cluster, "persistentvolumeclaims", harness.InNamespace(f.id), func(*pvc) error {
		select {
		case <-answer:
		case <-t.Context().Done():
		}
		return errors.New("over budget")
	})
	f.start()
	f.up.addClaim("db")
	f.up.awaitClaim("db", "to be taken", func(c *pvc) bool { return c.Annotations["tandem.internal/served-by"] != "" })
	f.startWith(upper.syncer, third.syncer, options)
	close(answer)

	f.up.awaitEvent("db", "RequestRefused", "over budget")
	equal(t, "owner", f.up.volume(f.up.awaitBound("db").Spec.VolumeName).Labels["tandem.internal/owner"], options.Owner)
	below.awaitDisks(1)
	equal(t, "disks made by the first", lower.disks.Made(f.id), 0)
}

func TestAnotherSyncerServesAClaimWhoseFirstHasStopped(t *testing.T) {
	f := setUp(t, classes{lower: param(harness.ParamHold, harness.HoldProvisioning)})
	below, options := f.second()
	options.Patience = shortTurns
	r := f.start()
	f.up.addClaim("db")
	await(f.down, "provisioning to begin", func() (int, error) { return lower.disks.Held(f.id), nil }, func(n int) bool { return n == 1 })
	r.stop()
	second := f.startWith(upper.syncer, third.syncer, options)
	f.up.awaitBound("db")
	data := below.write("db")

	// No disk is destroyed while its claim exists, so the one that the first had begun is reported.
	r = f.start()
	lower.disks.Release(f.id)
	r.awaitOrphans(1)
	f.down.awaitDisks(1)
	r.assertNotPrepared(f.up.newPod("app", "db"))
	below.assertKeeps(second.lowerName(f.up, "db"), data)
}
