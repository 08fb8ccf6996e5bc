package syncer_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// idle returns a syncer that does not run.
func idle(upper, lower admin) *syncer.Syncer {
	s, err := syncer.New(connect(upper.Cluster), connect(lower.Cluster), validOptions())
	must(upper, err)
	return s
}

// addTensileKubeClaim makes claim db as tensile-kube leaves it, below and in each of the upper clusters.
func addTensileKubeClaim(lower admin, uppers ...admin) {
	const mark = `{"metadata":{"annotations":{"global":"true"}}}`
	name := lower.addClaim("db", "disks", "")
	lower.patchClaim("db", mark)
	lower.patchVolume(name, mark)
	for _, upper := range uppers {
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: *lower.Volume(name).Spec.DeepCopy()}
		volume.Annotations, volume.Spec.ClaimRef = map[string]string{"global": "true"}, nil
		upper.createVolume(volume)
		upper.addClaim("db", "disks", name)
	}
}

func adoptOne(upper, lower admin) syncer.PairResult {
	upper.Helper()
	results, err := idle(upper, lower).Adopt(upper.Context(), syncer.AdoptOptions{})
	if upper.done(err); len(results) != 1 {
		upper.Fatalf("got %+v, want one result", results)
	}
	return results[0]
}

func TestAdoptingInASecondUpperClusterKeepsTheFirstHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, lower := newAdmins(t)
		second, _ := newAdmins(t)
		addTensileKubeClaim(lower, first, second)
		for _, upper := range []admin{first, second} {
			if r := adoptOne(upper, lower); r.Skipped != "" {
				t.Fatalf("got %+v", r)
			}
		}
		servePair(second, lower, validOptions())
		second.deleteClaim("db")
		lower.wantDisks(1)
		servePair(first, lower, validOptions())
		first.deleteClaim("db")
		lower.wantDisks(0)
	})
}

func TestAdoptingLeavesARecordThatItCannotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, lower := newAdmins(t)
		second, _ := newAdmins(t)
		addTensileKubeClaim(lower, first, second)
		adoptOne(first, lower)
		lower.patchClaim("db", `{"metadata":{"annotations":{"tandem.internal/record":"{\"version\":99}"}}}`)
		before := lower.Claim("default", "db").ResourceVersion
		if r := adoptOne(second, lower); !strings.Contains(r.Skipped, "cannot be read") || lower.Claim("default", "db").ResourceVersion != before {
			t.Errorf("got %+v, and the lower claim is now %v", r, lower.Claim("default", "db"))
		}
	})
}

func TestRetainGoesDownFromAVolumeThatWasRetiredWithoutItsLowerCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		_, stop := servePair(upper, lower, validOptions())
		volume := upper.addClaim("db", "disks", "")
		stop()
		upper.patchVolume(volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"},
			"metadata":{"finalizers":null,"labels":null,"annotations":{"tandem.internal/retired-by":"edge-1"}}}`)
		options := validOptions()
		options.DeleteOrphansAfter, options.MaxOrphanShare = 1, 1
		servePair(upper, lower, options)
		upper.deleteClaim("db")
		upper.deleteVolume(volume)
		lower.wantDisks(1)
	})
}

func TestVolumeDeletedAfterHalfARetirementStillKeepsItsDisk(t *testing.T) {
	for _, gone := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			upper, lower := newAdmins(t)
			_, stop := servePair(upper, lower, validOptions())
			volume := upper.addClaim("db", "disks", "")
			stop()
			below := connect(lower.Cluster)
			below.Client.(*fakecluster.Client).Intercept(func(context.Context, fakecluster.Request, func() error) error { return errors.New("no route") })
			cutOff, err := syncer.New(connect(upper.Cluster), below, validOptions())
			must(t, err)
			if _, err := cutOff.Retire(t.Context(), syncer.RetireOptions{LowerClusterIsGone: gone}); err == nil || !strings.Contains(err.Error(), "not set to Retain") {
				t.Fatalf("gone: %t, and Retire gave %v", gone, err)
			}
			upper.deleteClaim("db")
			upper.deleteVolume(volume)
			if !gone {
				options := validOptions()
				options.DeleteOrphansAfter, options.MaxOrphanShare = 1, 1
				s, _ := servePair(upper, lower, options)
				_, err = s.Retire(t.Context(), syncer.RetireOptions{})
				upper.done(err)
				lower.deleteClaim("db")
			}
			if lower.wantDisks(1); upper.Volume(volume) != nil {
				t.Errorf("gone: %t, and the upper volume stays", gone)
			}
		})
	}
}

func TestVolumeRetiredBeforeItsDiskWasRecordedIsReinstated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up, _ := newCluster(t, syncer.Provisioner, storagev1.VolumeBindingImmediate)
		down, _ := newCluster(t, driver, storagev1.VolumeBindingWaitForFirstConsumer)
		upper, lower := admin{t, up}, admin{t, down}
		_, stop := servePair(upper, lower, validOptions())
		volume := upper.addClaim("db", "disks", "")
		stop()
		lower.patchClaim("db", `{"metadata":{"annotations":{"volume.kubernetes.io/selected-node":"real"}}}`)
		disk := lower.Claim("default", "db").Spec.VolumeName
		upper.deleteClaim("db")
		lower.deleteClaim("db")
		_, err := idle(upper, lower).Retire(t.Context(), syncer.RetireOptions{})
		upper.done(err)

		s, _ := servePair(upper, lower, validOptions())
		results, err := s.Reinstate(t.Context(), syncer.ReinstateOptions{})
		if upper.done(err); len(results) != 1 || results[0].Skipped != "" || s.Stats().Retained != 1 {
			t.Fatalf("got %+v and %+v", results, s.Stats())
		}
		upper.patchVolume(volume, clearClaimRef)
		upper.addClaim("next", "disks", volume)
		if claim := lower.Claim("default", "next"); claim == nil || claim.Spec.VolumeName != disk {
			t.Errorf("the next claim has lower claim %v, want one with volume %s", claim, disk)
		}
	})
}
