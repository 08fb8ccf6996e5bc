package syncer_test

import (
	"testing"
	"testing/synctest"
)

func TestClaimRestoredToBeforeItsVolumeGetsTheDiskThatALaterClaimHad(t *testing.T) {
	for _, later := range []string{"db", "next"} {
		t.Run(later, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				upper, lower := newAdmins(t)
				upper.addClaim("db", "disks", "")
				backup := upper.Snapshot()
				_, stop := servePair(upper, lower, validOptions())
				volume, disk := upper.Claim("default", "db").Spec.VolumeName, lower.Claim("default", "db").Spec.VolumeName
				upper.patchVolume(volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
				upper.deleteClaim("db")
				upper.patchVolume(volume, clearClaimRef)
				upper.addClaim(later, "disks", volume)
				stop()

				upper.Restore(backup)
				s, _ := servePair(upper, lower, validOptions())
				pod, err := s.PreparePod(t.Context(), podWith("db"))
				must(t, err)
				if got := lower.Claim("default", pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName).Spec.VolumeName; got != disk {
					t.Errorf("the claim has lower volume %q, want %s", got, disk)
				}
			})
		})
	}
}
