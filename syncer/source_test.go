package syncer_test

import (
	"context"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
)

func TestUnfilledVolumeOfAMappedSourceGivesItsNextClaimNoEmptyDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newWaitingAdmins(t)
		options := validOptions()
		options.MapDataSource = func(_ context.Context, _ *corev1.PersistentVolumeClaim, source corev1.TypedObjectReference) (corev1.TypedObjectReference, error) {
			return source, nil
		}
		s, _ := servePair(upper, lower, options)
		claim := newClaim("db")
		claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new("example.com"), Kind: "Image", Name: "base"}
		create(t, upper.Client("admin"), claim)
		upper.schedule("db", "virtual")
		volume := upper.Claim("default", "db").Spec.VolumeName
		upper.patchVolume(volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
		upper.deleteClaim("db")

		upper.patchVolume(volume, `{"spec":{"claimRef":{"name":"renamed","uid":null,"resourceVersion":null}}}`)
		upper.addClaim("renamed", "disks", volume)
		if upper.wantEvent("VolumeLost", "same data source"); s.Stats().Lost != 1 || len(lower.Claims()) > 0 {
			t.Errorf("got %+v and %d lower claims", s.Stats(), len(lower.Claims()))
		}
	})
}
