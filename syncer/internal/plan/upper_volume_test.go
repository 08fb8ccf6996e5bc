package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Another replica has noted that there is no disk, and is about to delete the lower claim. Without that note, the
// volume would be reported lost.
func TestReleasedVolumeStaysUnprovisionedWhileTheCacheShowsItsClaim(t *testing.T) {
	givenUp := edits{upperRetain, lowerPending, lowerWaits, unrecorded, upperRecord(func(r *record.UpperVolume) { r.Unprovisioned = true }),
		func(w *world) { w.Volume.Status.Phase = corev1.VolumeReleased }}
	row{state: plan.BoundWithoutDisk}.check(t, givenUp, plan.Next)
}
