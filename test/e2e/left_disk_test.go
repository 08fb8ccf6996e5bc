package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestClaimThatWasPendingAtTheUpgradeLeavesNoDiskWhenItIsDeleted(t *testing.T) {
	f := setUp(t, classes{})
	slow := f.addClasses("slow", classes{lower: param(harness.ParamHold, harness.HoldProvisioning)})
	old := f.commandAt(unfilledRelease)
	f.provision("bystander")
	f.up.addClaim("db", ofClass(slow))
	f.down.claim("db")
	old.Kill()
	r := f.start()
	r.await("the claim to wait", func(s syncer.Stats) bool { return s.Pending == 1 })
	f.down.awaitClaim("db", "to record its class", func(c *pvc) bool {
		return strings.Contains(c.Annotations["tandem.internal/record"], `"class":`)
	})

	f.up.deleteClaim("db")
	r.await("the deletion to be seen", func(s syncer.Stats) bool { return s.Pending == 0 })
	r.awaitQuiet()
	lower.disks.Release(slow)
	await(f.down, "provisioning to end", func() (int, error) { return lower.disks.Held(slow), nil }, func(n int) bool { return n == 0 })
	if orphans := r.Orphans(); len(orphans) > 0 {
		t.Fatalf("lower claim %s is left, and gets disk %s", orphans[0].LowerClaim, f.down.awaitBound("db").Spec.VolumeName)
	}
	f.down.awaitDisks(1)
}

func TestVolumeKeepsTheHandleOfDataWhoseLowerVolumeAndClaimWereRemoved(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	f.provision("bystander")
	volume, data := f.provision("db")
	f.down.forceOutVolume(data.volume)
	f.down.awaitClaim("db", "to be Lost", func(c *pvc) bool { return c.Status.Phase == corev1.ClaimLost })
	f.up.awaitLost(volume, true)
	f.down.deleteClaim("db")

	f.up.deleteClaim("db")
	r.awaitQuiet()
	data.assertIntact()
	if absent(f.up.volumes().Get(t.Context(), volume, metav1.GetOptions{})) == nil {
		t.Errorf("volume %s has gone, and nothing else has the handle of the data", volume)
	}
}
