package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

func TestClaimWithASelectorWaitsForAVolumeThatMatches(t *testing.T) {
	f := setUp(t, classes{waits, waits})
	f.options.Patience = 300 * time.Millisecond
	gold := map[string]string{"tier": "gold"}
	r := f.start()
	f.up.addClaim("db", func(c *pvc) { c.Spec.Selector = &metav1.LabelSelector{MatchLabels: gold} })
	f.up.addPod(f.up.newPod("app", "db"), f.id)
	f.up.awaitEvent("db", "WaitingForLowerCluster", "matches the selector")
	r.awaitResyncs()
	equal(t, "phase", f.up.claim("db").Status.Phase, corev1.ClaimPending)

	f.down.addVolume(f.id, func(v *pv) { v.Labels = gold })
	f.down.addPod(r.preparePod(f.up.awaitScheduled("app")), "")
	equal(t, "lower volume", f.down.awaitBound("db").Spec.VolumeName, f.id)
	equal(t, "disks made", lower.disks.Made(f.id), 0)
}

func TestClaimOnAKeptDiskInheritsNoResize(t *testing.T) {
	t.Parallel()
	for name, down := range map[string]bool{"while running": false, "while down": true} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{retains, param(harness.ParamMaxSize, "4Gi")})
			r := f.start()
			volume, data := f.provision("db")
			f.up.resize("db", "9Gi")
			f.up.awaitEvent("db", "VolumeResizeFailed", "")
			if down {
				r.stop()
			}
			f.up.deleteClaim("db")
			if f.up.awaitPhase(volume, corev1.VolumeReleased); !down {
				r.awaitRetained(1)
			}
			f.up.patchVolume(volume, `{"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}`)
			f.up.addClaim("db", toVolume(volume))
			if f.up.awaitBound("db"); down {
				r = f.start()
			}

			f.down.awaitClaim("db", "to ask for 1Gi", func(c *pvc) bool { return c.Spec.Resources.Requests.Storage().String() == "1Gi" })
			f.down.assertHolds(r.lowerName(f.up, "db"), data)
			r.awaitBound(1)
			r.awaitResyncs()
			for _, claim := range []*pvc{f.up.claim("db"), f.down.claim("db")} {
				if status := claim.Status; len(status.Conditions)+len(status.AllocatedResourceStatuses)+len(status.AllocatedResources) > 0 {
					t.Errorf("the new claim shows a resize: %+v", status)
				}
			}
		})
	}
}

// A server before Kubernetes 1.32 drops a resize's allocation. On a later one, a webhook does.
func TestResizeGivesNoWarningIfTheUpperServerDropsItsAllocation(t *testing.T) {
	f := setUp(t, classes{lower: param(harness.ParamHold, harness.HoldResizing)})
	if upper.RecoversFromFailedResize() {
		harness.MutatingWebhook(t, upper.Cluster, "persistentvolumeclaims/status", harness.InNamespace(f.id), func(c *pvc) error {
			c.Status.AllocatedResources, c.Status.AllocatedResourceStatuses = nil, nil
			return nil
		})
	}
	r := f.start()
	f.provision("db")
	f.up.resize("db", "2Gi")
	f.up.awaitClaim("db", "to show the resize", func(c *pvc) bool { return condition(c, corev1.PersistentVolumeClaimResizing) != nil })
	r.awaitQuiet()
	lower.disks.Release(f.id)
	f.up.awaitCapacity("db", "2Gi")
	r.assertQuiet()
	f.up.assertNoEvent("db", corev1.EventTypeWarning)
}

func TestLowerWarningThatMeansNotYetHandsNoClaimBack(t *testing.T) {
	f := setUp(t, classes{waits, param(harness.ParamFail, "snapshot monday is not Ready")})
	f.options.Patience = 100 * time.Millisecond
	r := f.start()
	f.up.addClaim("db", selectedFor(f.id))
	f.up.awaitEvent("db", "ProvisioningFailed", "is not Ready")
	r.awaitResyncs()
	equal(t, "selected node", f.up.claim("db").Annotations[selectedNode], f.id)
	equal(t, "writes", len(r.requests().Writes()), 1)
}

// A populator has a claim of its own filled, points that claim's volume at the user's, and deletes its own.
func TestClaimThatAPopulatorFillsUpstairsGetsItsData(t *testing.T) {
	f := setUp(t, classes{})
	f.options.Patience = 100 * time.Millisecond
	r := f.start()
	claim := f.up.addClaim("db", from("example.com", "Seed", "monday"))
	f.up.awaitEvent("db", "WaitingForLowerCluster", "populator of kind Seed")
	volume, data := f.provision("prime")
	f.up.patchVolume(volume, `{"spec":{"claimRef":{"name":"db","uid":%q,"resourceVersion":null}}}`, claim.UID)
	equal(t, "volume", f.up.awaitBound("db").Spec.VolumeName, volume)
	f.up.deleteClaim("prime")
	f.down.assertHolds(r.lowerName(f.up, "db"), data)
	f.up.assertNoEvent("db", "Unservable")
	equal(t, "disks made", lower.disks.Made(f.id), 1)
}
