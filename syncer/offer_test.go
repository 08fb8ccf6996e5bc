package syncer_test

import (
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer"
)

func (a admin) patchClaim(name, patch string) {
	_, err := a.Client("admin").CoreV1().PersistentVolumeClaims("default").Patch(a.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	a.done(err)
}

func (a admin) offer(lower, value string) {
	a.patchClaim(lower, `{"metadata":{"annotations":{"`+syncer.OfferAnnotation+`":"`+value+`"}}}`)
}

// findEvent looks for an Event with the reason and the words, and lists those that it has passed over.
func (a admin) findEvent(reason, words string) (found bool, others []string) {
	a.Helper()
	events, err := a.Client("admin").CoreV1().Events("").List(a.Context(), metav1.ListOptions{})
	must(a, err)
	for _, event := range events.Items {
		if event.Reason == reason && strings.Contains(event.Message, words) {
			return true, others
		}
		others = append(others, event.Reason+": "+event.Message)
	}
	return false, others
}

// wantEvent fails unless an Event has the reason and the words.
func (a admin) wantEvent(reason, words string) {
	a.Helper()
	if found, others := a.findEvent(reason, words); !found {
		a.Errorf("no Event %s with %q among %q", reason, words, others)
	}
}

func wantLowerClaim(t *testing.T, s *syncer.Syncer, upper, lower string) {
	t.Helper()
	pod, err := s.PreparePod(t.Context(), podWith(upper))
	must(t, err)
	if got := pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName; got != lower {
		t.Errorf("a pod of claim %s gets lower claim %s, want %s", upper, got, lower)
	}
}

func (a admin) wantDisks(alive int) {
	a.Helper()
	for _, disk := range a.Disks() {
		if !disk.Destroyed {
			alive--
		}
	}
	if alive != 0 {
		a.Errorf("%d disks are missing among %+v", alive, a.Disks())
	}
}

func TestImportedClaimIsServedAndReclaimedLikeAnyOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		s, _ := servePair(upper, lower, validOptions())
		lower.addClaim("legacy", "disks", "")
		lower.offer("legacy", "edge-1/default/db")
		volume := upper.addClaim("db", "disks", "")
		wantLowerClaim(t, s, "db", "legacy")
		upper.wantEvent("OfferAccepted", "default/legacy")
		upper.deleteClaim("db")
		lower.wantDisks(1)
		upper.patchVolume(volume, `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
		if lower.wantDisks(0); len(upper.Volumes()) > 0 {
			t.Error("the upper volume is left")
		}
	})
}

func TestOfferThatLeadsNowhereIsReportedAndHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		options := validOptions()
		options.MapNamespace = func(string) string { return "tenant" }
		s, _ := servePair(upper, lower, options)
		lower.addClaim("legacy", "disks", "")
		lower.offer("legacy", "edge-1/db")
		upper.wantEvent("OfferRefused", "malformed")
		lower.offer("legacy", "edge-1/default/db")
		upper.addClaim("db", "disks", "")
		upper.wantEvent("OfferRefused", "lower namespace tenant")
		if lower.wantDisks(2); s.Stats().Bound != 1 || len(lower.Claim("default", "legacy").Labels) > 0 {
			t.Errorf("got %+v", s.Stats())
		}
	})
}

func TestOfferToAClaimThatDoesNotExistIsReportedInBothClusters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		servePair(upper, lower, validOptions())
		lower.addClaim("legacy", "disks", "")
		lower.offer("legacy", "edge-2/default/theirs")
		if found, _ := lower.findEvent("OfferRefused", ""); found {
			t.Error("an offer to another owner is reported")
		}
		lower.offer("legacy", "edge-1/default/typo")
		upper.wantEvent("OfferRefused", "default/typo does not exist")
		lower.wantEvent("OfferRefused", "default/typo does not exist")
	})
}

func TestRestoredDiskIsKeptUntilItIsOffered(t *testing.T) {
	for _, marks := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			upper, lower := newAdmins(t)
			options := validOptions()
			options.DeleteOrphansAfter, options.MaxOrphanShare = 1, 1
			_, stop := servePair(upper, lower, options)
			upper.addClaim("db", "disks", "")
			stop()
			restored := newClaim("db")
			if backup := lower.Claim("default", "db"); marks {
				restored.Labels, restored.Finalizers, restored.Annotations = backup.Labels, backup.Finalizers, map[string]string{}
				for key, value := range backup.Annotations {
					if strings.HasPrefix(key, "tandem.internal/") {
						restored.Annotations[key] = value
					}
				}
			}
			lower.patchClaim("db", `{"metadata":{"finalizers":null}}`)
			lower.deleteClaim("db")
			create(t, lower.Client("admin"), restored)

			s, _ := servePair(upper, lower, options)
			upper.wantEvent("VolumeLost", "kubectl annotate --overwrite pvc -n default db tandem.internal/offer=edge-1/default/db")
			lower.offer("db", "edge-1/default/db")
			wantLowerClaim(t, s, "db", "db")
			if lower.wantDisks(1); s.Stats().Bound != 1 || s.Stats().Orphans != 0 {
				t.Errorf("got %+v", s.Stats())
			}
			upper.deleteClaim("db")
			lower.wantDisks(0)
		})
	}
}

func TestOrphanCanBeOfferedAndAClaimInUseCannot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, lower := newAdmins(t)
		s, stop := servePair(old, lower, validOptions())
		volume := old.addClaim("db", "disks", "")
		lower.offer("db", "edge-1/default/thief")
		old.addClaim("thief", "disks", "")
		old.wantEvent("OfferRefused", "it serves upper volume "+volume)
		wantLowerClaim(t, s, "db", "db")
		stop()

		old.deleteClaim("db")
		old.patchVolume(volume, `{"metadata":{"finalizers":null}}`)
		old.deleteVolume(volume)
		s, _ = servePair(old, lower, validOptions())
		wantLowerClaim(t, s, "thief", "db")
		if lower.wantDisks(1); len(s.Orphans()) > 0 {
			t.Errorf("orphans: %v", s.Orphans())
		}
	})
}

func TestLowerClaimThatLosesItsMarksKeepsServing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		s, _ := servePair(upper, lower, validOptions())
		upper.addClaim("db", "disks", "")
		lower.patchClaim("db", `{"metadata":{"labels":null}}`)
		wantLowerClaim(t, s, "db", "db")
		lower.patchClaim("db", `{"metadata":{"labels":null,"annotations":{"tandem.internal/record":null,"tandem.internal/upper-volume":null}}}`)
		upper.wantEvent("LowerNameTaken", "still has this claim's disk")
		lower.offer("db", "edge-1/default/db")
		wantLowerClaim(t, s, "db", "db")
	})
}

func TestRetiringIsUndoneByAnOfferOrForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		options := validOptions()
		options.Projection = &syncer.ProjectionOptions{}
		s, stop := servePair(upper, lower, options)
		upper.addClaim("one", "disks", "")
		upper.addClaim("two", "disks", "")
		upper.patchVolume(upper.addClaim("kept", "disks", ""), `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
		upper.deleteClaim("kept")
		upper.addNFS("files", "", "/x", corev1.PersistentVolumeReclaimRetain)
		upper.addClaim("files", "", "files")
		wantLowerClaim(t, s, "files", "files")
		synctest.Wait() // For the lower binder.
		_, err := s.Retire(t.Context(), syncer.RetireOptions{})
		must(t, err)
		stop()

		s, _ = servePair(upper, lower, options)
		lower.offer("one", "edge-1/default/one")
		wantLowerClaim(t, s, "one", "one")
		for _, dryRun := range []bool{true, false} {
			before := s.Stats().Writes
			results, err := s.Reinstate(t.Context(), syncer.ReinstateOptions{DryRun: dryRun})
			if upper.done(err); len(results) != 3 || dryRun != (s.Stats().Writes == before) {
				t.Errorf("dry run %v: got %+v and %d writes", dryRun, results, s.Stats().Writes-before)
			}
		}
		wantLowerClaim(t, s, "two", "two")
		wantLowerClaim(t, s, "files", "files")
		if stats := s.Stats(); stats.Bound != 2 || stats.Retained != 1 || stats.Projected != 1 || stats.Orphans != 0 {
			t.Errorf("got %+v", stats)
		}
		lower.wantDisks(3)
	})
}

func TestDroppedHoldersDisksAreKeptUntilTheyAreNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gone, lower := newAdmins(t)
		next, _ := newAdmins(t)
		s, stop := servePair(gone, lower, validOptions())
		gone.addClaim("scratch", "disks", "")
		gone.patchVolume(gone.addClaim("kept", "disks", ""), `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
		moved := gone.addClaim("moved", "disks", "")
		system, err := gone.Client("admin").CoreV1().Namespaces().Get(t.Context(), "kube-system", metav1.GetOptions{})
		must(t, err)
		if _, err := s.DropHolder(t.Context(), syncer.DropHolderOptions{UpperCluster: system.UID}); err == nil || !strings.Contains(err.Error(), "is not gone") {
			t.Errorf("a cluster that answers: got %v", err)
		}
		stop()

		next.addClaim("moved", "disks", moved)
		s, _ = servePair(next, lower, validOptions())
		scratch, kept := lower.Claim("default", "scratch").Spec.VolumeName, lower.Claim("default", "kept").Spec.VolumeName
		for _, id := range []types.UID{"", system.UID} {
			results, err := s.DropHolder(t.Context(), syncer.DropHolderOptions{UpperCluster: id})
			if lower.done(err); len(results) != 3 {
				t.Errorf("got %+v", results)
			}
			for _, r := range results {
				if r.UpperCluster != system.UID || r.Destroys || r.Destroyable != (r.LowerVolume == scratch) {
					t.Errorf("got %+v", r)
				}
			}
			lower.wantDisks(3)
		}
		if orphans := s.Orphans(); len(orphans) != 2 {
			t.Errorf("the kept disks are not listed: %+v", orphans)
		}
		_, err = s.DropHolder(t.Context(), syncer.DropHolderOptions{UpperCluster: system.UID, Destroy: []string{scratch, kept}})
		if settle(); err == nil || !strings.Contains(err.Error(), kept) {
			t.Errorf("destroying a retained disk: got %v", err)
		}
		lower.wantDisks(3)
		_, err = s.DropHolder(t.Context(), syncer.DropHolderOptions{UpperCluster: system.UID, Destroy: []string{scratch}})
		lower.done(err)
		if lower.wantDisks(2); len(lower.Claims()) != 1 {
			t.Errorf("lower claims: %v", lower.Claims())
		}
		next.deleteClaim("moved")
		lower.wantDisks(1)
	})
}
