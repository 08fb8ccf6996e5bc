package inspect_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer/inspect"
)

// orphans fails unless the running syncer lists the same ones.
func (f *fixture) orphans() []inspect.Orphan {
	f.Helper()
	all, err := inspect.Orphans(f.Context(), f.upper.Cluster, f.lower.Cluster, "")
	must(f.T, err)
	own := f.running.Orphans()
	if len(all) != len(own) {
		f.Fatalf("got %+v, and the syncer has %+v", all, own)
	}
	for i, o := range all {
		if o.UpperVolume != own[i].UpperVolume || o.LowerVolume != own[i].LowerVolume || o.Owner != owner {
			f.Fatalf("got %+v, and the syncer has %+v", o, own[i])
		}
	}
	return all
}

func TestOrphansAreTheSyncersAndTheirWayBackLeadsToTheDisk(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(f *fixture, volume string)
		// claim is the upper claim that has the disk after the commands, if any.
		commands, claim string
	}{
		"claim and volume gone": {func(f *fixture, _ string) { f.abandon("db"); f.start() }, "upper create", "db"},
		"a later claim has the name": {func(f *fixture, _ string) { f.abandon("db"); f.start(); f.upper.addClaim("db", "disks") },
			"lower annotate, upper create", "db-recovered"},
		"volume restored without its claim": {func(f *fixture, name string) {
			volumes := f.upper.admin.CoreV1().PersistentVolumes()
			volume, err := volumes.Get(f.Context(), name, metav1.GetOptions{})
			must(f.T, err)
			f.abandon("db")
			volume.UID, volume.ResourceVersion = "", ""
			_, err = volumes.Create(f.Context(), volume, metav1.CreateOptions{})
			must(f.T, err)
			f.start()
		}, "upper patch, upper patch, upper create", "db"},
		"retained disk": {func(f *fixture, volume string) {
			f.upper.patchVolume(volume, types.MergePatchType, retain)
			f.upper.deleteClaim("db")
			if kept := f.orphans(); len(kept) > 0 {
				f.Errorf("a disk that its upper volume keeps is an orphan: %+v", kept)
			}
			must(f.T, f.upper.admin.CoreV1().PersistentVolumes().Delete(f.Context(), volume, metav1.DeleteOptions{}))
			settle()
		}, "lower create, lower patch", ""},
		"lower claim restored with another disk": {func(f *fixture, _ string) {
			saved := f.lower.claim("db")
			f.destroyDisk("db")
			saved.UID, saved.ResourceVersion, saved.Spec.VolumeName = "", "", ""
			delete(saved.Annotations, "pv.kubernetes.io/bind-completed")
			f.lower.create(saved)
			f.start()
		}, "lower annotate", "db"},
		"another upper cluster": {func(f *fixture, _ string) { f.stop(); f.upper = newSite(f.T); f.start() }, "", ""},
		"marks edited": {func(f *fixture, _ string) {
			f.abandon("db")
			f.lower.patchClaim("db", `{"metadata":{"annotations":{"tandem.internal/upper-volume":"--all"}}}`)
			f.start()
		}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			withSyncer(t, func(f *fixture) {
				f.upper.addClaim("db", "disks")
				if none := f.orphans(); len(none) > 0 {
					f.Fatalf("got %+v", none)
				}
				c.arrange(f, f.upper.claim("db").Spec.VolumeName)
				all := f.orphans()
				if len(all) != 1 || verbs(all[0].WayBack) != c.commands || all[0].WayBack.Text == "" || all[0].Size.String() != "1Gi" {
					f.Fatalf("got %+v, want one with the commands %q", all, c.commands)
				}
				if others, err := inspect.Orphans(f.Context(), f.upper.Cluster, f.lower.Cluster, "edge-2"); err != nil || len(others) > 0 {
					f.Errorf("another owner has %+v, and error %v", others, err)
				}
				f.follow(all[0].WayBack)
				if c.claim != "" {
					if got := f.describe(c.claim).Summary; got.State != inspect.Bound || got.LowerVolume != all[0].LowerVolume {
						f.Errorf("got %+v, want it Bound to %s", got, all[0].LowerVolume)
					}
				}
				if left := f.orphans(); c.commands != "" && len(left) > 0 {
					f.Errorf("there is still %+v", left)
				}
			})
		})
	}
}

func TestOrphansOfOneNameEachHaveTheirOwnWayBack(t *testing.T) {
	withSyncer(t, func(f *fixture) {
		for range 2 {
			f.upper.addClaim("db", "disks")
			volume := f.upper.claim("db").Spec.VolumeName
			f.upper.patchVolume(volume, types.MergePatchType, retain)
			f.upper.deleteClaim("db")
			must(f.T, f.upper.admin.CoreV1().PersistentVolumes().Delete(f.Context(), volume, metav1.DeleteOptions{}))
			settle()
		}
		all, err := inspect.Orphans(f.Context(), f.upper.Cluster, f.lower.Cluster, "")
		if err != nil || len(all) != 2 {
			f.Fatalf("got %+v, and error %v", all, err)
		}
		for i, name := range []string{"db-recovered", "db-recovered2"} {
			f.follow(all[i].WayBack)
			if got := f.lower.claim(name); got.Status.Phase != corev1.ClaimBound || got.Spec.VolumeName != all[i].LowerVolume {
				f.Errorf("got %v, want it Bound to %s", got, all[i].LowerVolume)
			}
		}
	})
}

func TestSwappedClustersAreRefused(t *testing.T) {
	withSyncer(t, func(f *fixture) {
		f.upper.addClaim("db", "disks")
		if _, err := inspect.Orphans(f.Context(), f.lower.Cluster, f.upper.Cluster, ""); err == nil || !strings.Contains(err.Error(), "swapped") {
			f.Errorf("got error %v", err)
		}
	})
}
