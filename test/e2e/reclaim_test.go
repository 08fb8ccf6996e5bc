package e2e

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

const (
	retain = corev1.PersistentVolumeReclaimRetain
	remove = corev1.PersistentVolumeReclaimDelete
)

func (r *running) awaitRetained(n int) {
	r.t.Helper()
	r.await("retained volumes", func(s syncer.Stats) bool { return s.Retained == n && s.Releasing == 0 })
}

func TestDiskGoesWhenItsClaimIsReallyGone(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	volume, data := f.provision("db", func(c *pvc) { c.Finalizers = []string{"example.com/hold"} })
	f.down.addPod(f.down.newPod("app", "db"), "")
	f.down.awaitScheduled("app")

	f.must(f.up.claims().Delete(t.Context(), "db", metav1.DeleteOptions{}))
	r.awaitResyncs()
	equal(t, "lower writes while the claim is terminating", len(r.below.Requests().Writes()), 2)

	f.up.patchClaim("db", `{"metadata":{"finalizers":null}}`)
	f.down.awaitClaim("db", "to be deleted", func(c *pvc) bool { return c.DeletionTimestamp != nil })
	r.awaitResyncs()
	if f.up.volume(volume).DeletionTimestamp != nil {
		t.Error("the upper volume was deleted before the lower claim had gone")
	}

	f.down.deletePod("app")
	f.up.awaitNoVolume(volume)
	data.awaitDestroyed()
	equal(t, "orphans", len(r.Orphans()), 0)
}

func TestRetainedDiskSurvivesItsClaim(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		classes
		// before runs between provisioning and deletion, with the syncer stopped if down is set.
		before func(f *fixture, volume string, data file)
		down   bool
	}{
		"upper class":               {classes: classes{upper: retains}},
		"lower class":               {classes: classes{lower: retains}},
		"upper volume":              {before: func(f *fixture, volume string, _ file) { f.up.setPolicy(volume, retain) }},
		"lower volume":              {before: func(f *fixture, _ string, data file) { f.down.setPolicy(data.volume, retain) }, down: true},
		"set while down":            {before: func(f *fixture, volume string, _ file) { f.up.setPolicy(volume, retain) }, down: true},
		"upper Delete is overruled": {classes: classes{lower: retains}, before: func(f *fixture, volume string, _ file) { f.up.setPolicy(volume, remove) }},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, c.classes)
			r := f.start()
			volume, data := f.provision("db")
			if c.down {
				r.stop()
			}
			if c.before != nil {
				c.before(f, volume, data)
			}
			f.up.deleteClaim("db")
			if c.down {
				f.up.awaitPhase(volume, corev1.VolumeReleased)
				r = f.start()
			}
			r.awaitRetained(1)
			f.down.awaitNoClaim("db")
			equal(t, "upper policy", f.up.awaitPhase(volume, corev1.VolumeReleased).Spec.PersistentVolumeReclaimPolicy, retain)
			equal(t, "lower policy", f.down.awaitPhase(data.volume, corev1.VolumeReleased).Spec.PersistentVolumeReclaimPolicy, retain)
			equal(t, "orphans", len(r.Orphans()), 0)

			// Deleting the upper volume keeps the disk too, as it does in one cluster.
			f.up.deleteVolume(volume)
			f.up.awaitNoVolume(volume)
			r.await("the disk to be reported", func(s syncer.Stats) bool { return s.Orphans == 1 && s.Retained == 0 })
			equal(t, "orphan", r.Orphans()[0].LowerVolume, data.volume)
			data.assertIntact()
		})
	}
}

func TestOurRetainIsUndone(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	volume, data := f.provision("db")
	f.up.setPolicy(volume, retain)
	f.down.awaitPolicy(data.volume, retain)
	f.up.setPolicy(volume, remove)
	equal(t, "marks left", f.down.awaitPolicy(data.volume, remove).Labels["tandem.internal/disk-owner"], "")

	f.up.setPolicy(volume, retain)
	f.up.deleteClaim("db")
	r.awaitRetained(1)
	data.assertIntact()
	f.up.setPolicy(volume, remove)
	f.up.awaitNoVolume(volume)
	data.awaitDestroyed()
}

func TestReleasedVolumeGivesItsDataToAnyClaim(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ down, otherNamespace, byClass bool }{
		"by name": {}, "by class": {byClass: true}, "other namespace": {otherNamespace: true}, "while down": {down: true, otherNamespace: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{upper: retains})
			r := f.start()
			volume, data := f.provision("db")
			if c.down {
				r.stop()
			}
			f.up.deleteClaim("db")
			f.up.awaitPhase(volume, corev1.VolumeReleased)
			if !c.down {
				r.awaitRetained(1)
			}
			f.up.patchVolume(volume, `{"spec":{"claimRef":null}}`)
			f.up.awaitPhase(volume, corev1.VolumeAvailable)

			up, down, binding := f.up, f.down, toVolume(volume)
			if c.otherNamespace {
				namespace := upper.Namespace(t)
				up, down = up.in(namespace), down.in(namespace)
			}
			if c.byClass {
				r.awaitResyncs()
				binding = toVolume("")
			}
			up.addClaim("other", ofClass(f.id), binding)
			equal(t, "volume", up.awaitBound("other").Spec.VolumeName, volume)
			if c.down {
				r = f.start()
			}
			down.assertHolds("other", data)
			f.down.awaitNoClaim("db")
			r.awaitBound(1)
			equal(t, "disks made", lower.disks.Made(f.id), 1)

			up.setPolicy(volume, remove)
			up.deleteClaim("other")
			data.awaitDestroyed()
		})
	}
}

func TestNoDiskIsMadeWhileTheBinderGivesAClaimAKeptVolume(t *testing.T) {
	f := setUp(t, classes{upper: retains})
	r := f.start()
	volume, data := f.provision("db")
	f.up.deleteClaim("db")
	r.awaitRetained(1)
	r.stop()
	f.up.patchVolume(volume, `{"spec":{"claimRef":null}}`)
	f.up.awaitPhase(volume, corev1.VolumeAvailable)
	letBind := f.up.holdBinder()
	f.up.addClaim("other")
	f.up.awaitPhase(volume, corev1.VolumeBound)

	r = f.start()
	r.awaitResyncs()
	equal(t, "lower claims before the binder is done", len(f.down.allClaims()), 0)
	letBind()
	f.up.label("other", "db") // This wakes the binder.
	f.down.assertHolds(r.lowerName(f.up, "other"), data)
	equal(t, "disks made", lower.disks.Made(f.id), 1)
}

func TestRetainedVolumeThatNeverHadADiskGetsOne(t *testing.T) {
	f := setUp(t, classes{retains, waits})
	r := f.start()
	f.up.addClaim("db")
	volume := f.up.awaitBound("db").Spec.VolumeName
	f.up.deleteClaim("db")
	r.awaitRetained(1)
	f.up.patchVolume(volume, `{"spec":{"claimRef":null}}`)
	f.up.addClaim("other", toVolume(volume))
	f.down.addPod(r.preparePod(f.up.newPod("app", "other")), "")
	f.down.awaitPolicy(f.down.fileOf("other").volume, retain)
}

func TestDeletingABoundUpperVolumeChangesNothingBelow(t *testing.T) {
	t.Parallel()
	for _, policy := range []corev1.PersistentVolumeReclaimPolicy{remove, retain} {
		t.Run(string(policy), func(t *testing.T) {
			f := setUp(t, classes{upper: func(c *class) { c.ReclaimPolicy = &policy }})
			r := f.start()
			volume, data := f.provision("db")
			f.down.awaitPolicy(data.volume, policy)
			r.awaitBound(1)
			r.below.Reset()

			f.up.deleteVolume(volume)
			r.awaitResyncs()
			none(t, "lower writes", r.below.Requests().Writes())
			if !slices.Contains(f.up.volume(volume).Finalizers, "tandem.internal/lower-claim") {
				t.Error("the volume lost our finalizer while it was bound")
			}

			f.up.deleteClaim("db")
			f.up.awaitNoVolume(volume)
			f.must(absent(f.down.claims().Get(t.Context(), "db", metav1.GetOptions{})))
			if policy == remove {
				data.awaitDestroyed()
				return
			}
			equal(t, "lower policy", f.down.awaitPhase(data.volume, corev1.VolumeReleased).Spec.PersistentVolumeReclaimPolicy, retain)
			data.assertIntact()
		})
	}
}

func TestUpperVolumeRemovedByForceComesBack(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	volume, data := f.provision("db")
	r.stop()
	f.up.forceOutVolume(volume)
	f.start()
	f.up.awaitPhase(volume, corev1.VolumeBound)
	f.up.awaitBound("db")
	f.down.assertHolds("db", data)
}

func TestClaimRecreatedWhileDownGetsANewDisk(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	_, deleted := f.provision("deleted")
	volume, kept := f.provision("kept")
	r.stop()
	f.up.setPolicy(volume, retain)
	for _, name := range []string{"deleted", "kept"} {
		f.up.deleteClaim(name)
		f.up.addClaim(name)
	}
	r = f.start()
	r.awaitBound(2)
	for name, old := range map[string]file{"deleted": deleted, "kept": kept} {
		if f.down.fileOf(name).volume == old.volume {
			t.Errorf("the new claim %s got the old disk", name)
		}
	}
	deleted.awaitDestroyed()
	f.down.awaitPhase(kept.volume, corev1.VolumeReleased)
	kept.assertIntact()
}

func TestClassMapChangeLeavesBoundClaimsAndStillCleansUp(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	volume, data := f.provision("db")
	r.stop()

	f.options.Classes = map[string]string{f.id + "-new": "other"}
	r = f.start()
	r.awaitBound(1)
	r.awaitResyncs()
	none(t, "requests", r.requests().Where(notInformer))
	f.up.deleteClaim("db")
	f.up.awaitNoVolume(volume)
	data.awaitDestroyed()
}

func TestStaticLowerVolumesAreServedAndKept(t *testing.T) {
	f := setUp(t, classes{})
	// A class that no object defines, and the empty class, bind to static volumes only.
	f.options.Classes = map[string]string{f.id: f.id + "-static", "": ""}
	f.options.ServeNamespace = func(namespace string) bool { return namespace == f.id }
	byClass := f.down.addVolume(f.id+"-nfs", func(v *pv) { v.Spec.StorageClassName, v.Spec.Capacity = f.id+"-static", storage("5Gi") })
	bySelector := f.down.addVolume(f.id+"-local", func(v *pv) {
		v.Labels, v.Spec.StorageClassName = map[string]string{"disk": f.id}, ""
		v.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: t.TempDir()}}
		v.Spec.NodeAffinity = onHost(lowerNode)
	})
	r := f.start()

	f.up.addClaim("by-class")
	f.up.addClaim("by-selector", ofClass(""), func(c *pvc) { c.Spec.Selector = &metav1.LabelSelector{MatchLabels: bySelector.Labels} })
	f.up.awaitCapacity("by-class", "5Gi")
	for name, disk := range map[string]*pv{"by-class": byClass, "by-selector": bySelector} {
		volume := f.up.awaitBound(name).Spec.VolumeName
		equal(t, "lower volume", f.down.claim(name).Spec.VolumeName, disk.Name)
		equal(t, "upper policy", f.up.volume(volume).Spec.PersistentVolumeReclaimPolicy, retain)
		f.up.setPolicy(volume, remove)
		f.up.deleteClaim(name)
		equal(t, "lower policy", f.down.awaitPhase(disk.Name, corev1.VolumeReleased).Spec.PersistentVolumeReclaimPolicy, retain)
	}
	r.awaitRetained(2)
	none(t, "deletions of volumes", r.requests().Where(func(q harness.Request) bool { return q.Verb == "delete" && q.Resource == "persistentvolumes" }))
}

func onHost(name string) *corev1.VolumeNodeAffinity {
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{name}}},
	}}}}
}
