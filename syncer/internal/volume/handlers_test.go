package volume_test

import (
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// The binder writes the volume first and the claim second. A claim that is deleted in between never names the volume.
func TestVolumeIsLookedAtAgainWhenAClaimThatNeverNamedItGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, upper, lower := t.Context(), newCluster(t, syncer.StandInDriver), newCluster(t, "disks.example.com")
		above := upper.Client("syncer")
		patchVolume := func(patch string) {
			must(above.CoreV1().PersistentVolumes().Patch(ctx, upper.Volumes()[0].Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
			settle()
		}
		deleteClaim := func(name string) {
			if err := above.CoreV1().PersistentVolumeClaims("default").Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
				t.Fatal(err)
			}
			settle()
		}
		createClaim(t, above, "first", "disks")
		defer serve(t, above, lower.Client("syncer"))()
		patchVolume(`{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
		deleteClaim("first")

		upper.Pause(fakecluster.Binder)
		second := createClaim(t, above, "second", "unserved")
		settle()
		patchVolume(`{"spec":{"persistentVolumeReclaimPolicy":"Delete","claimRef":{"name":"second","uid":"` + string(second.UID) + `"}}}`)
		above.HoldWatches(fakecluster.Claims)
		deleteClaim("second")
		upper.Resume(fakecluster.Binder)
		settle()

		above.ReleaseWatches(fakecluster.Claims)
		if !settlesWithEvent(t, above, "Orphaned") {
			t.Error("nothing says why the Released volume keeps its disk")
		}
	})
}
