package syncer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// serveUntilItEnds is serve for a Run that may fail. ended returns Run's error, or nil if it still runs.
func serveUntilItEnds(t *testing.T, upper, lower syncer.Cluster) (_ *syncer.Syncer, ended func() error) {
	s, err := syncer.New(upper, lower, validOptions())
	must(t, err)
	runInformers(t, upper, lower)
	var result atomic.Pointer[error]
	background(t, func(ctx context.Context) error { result.Store(new(s.Run(ctx))); return nil })
	<-s.Ready()
	return s, func() error {
		if err := result.Load(); err != nil {
			return *err
		}
		return nil
	}
}

// No time passes between the backup and the restore, so the Leases show nothing.
func TestRunNoticesARestoreWhoseRevisionHasCaughtUp(t *testing.T) {
	label := func(a admin, name, value string) {
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{"a":%q}}}`, value)
		claim, err := a.Client("user").CoreV1().PersistentVolumeClaims("default").Patch(a.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
		must(a, err)
		_, err = a.Client("user").CoreV1().PersistentVolumes().Patch(a.Context(), claim.Spec.VolumeName, types.MergePatchType, patch, metav1.PatchOptions{})
		must(a, err)
		synctest.Wait()
	}
	stranger := func(a admin) {
		claim := newClaim("stranger")
		claim.Spec.StorageClassName = new("none")
		create(a, a.Client("user"), claim)
	}
	for name, c := range map[string]struct{ before, after func(admin) }{
		"a claim is undone":  {stranger, func(admin) {}},
		"a change is undone": {func(a admin) { label(a, "other", "undone") }, func(admin) {}},
		"a claim is missed":  {func(admin) {}, stranger},
	} {
		for i, side := range []string{"upper", "lower"} {
			t.Run(name+" in the "+side+" cluster", func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					upper, lower := newAdmins(t)
					s, ended := serveUntilItEnds(t, connect(upper.Cluster), connect(lower.Cluster))
					upper.addClaim("db", "disks", "")
					upper.addClaim("other", "disks", "")
					restored := []admin{upper, lower}[i]
					backup := restored.Snapshot()
					c.before(restored)
					label(restored, "db", "before")

					restored.Restore(backup)
					c.after(restored)
					for i := range 10 {
						label(restored, "db", fmt.Sprint(i))
					}
					time.Sleep(3 * time.Minute)
					for _, err := range []error{ended(), s.Check(t.Context())} {
						if !errors.Is(err, syncer.ErrStartAfresh) || !strings.Contains(err.Error(), "the "+side+" cluster") {
							t.Errorf("got %v, want to start afresh", err)
						}
					}
					before := s.Stats().Writes
					if upper.addClaim("later", "disks", ""); s.Stats().Writes != before {
						t.Error("it goes on writing")
					}
				})
			})
		}
	}
}

// The informers of other kinds are blind too.
func TestRunNoticesARestoreThatUndoesNoClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		_, ended := serveUntilItEnds(t, connect(upper.Cluster), connect(lower.Cluster))
		upper.addClaim("db", "disks", "")
		backup := lower.Snapshot()
		settle()
		lower.Restore(backup)
		if settle(); !errors.Is(ended(), syncer.ErrStartAfresh) {
			t.Errorf("got %v, want to start afresh", ended())
		}
	})
}

// Claims, volumes and the revision all look as they did, so only the Leases show it.
func TestRunNoticesARestoreThatUndoesNoClaimOnceItsRevisionHasCaughtUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		_, ended := serveUntilItEnds(t, connect(upper.Cluster), connect(lower.Cluster))
		upper.addClaim("db", "disks", "")
		backup := lower.Snapshot()
		settle()
		lower.Restore(backup)
		namespaces := lower.Client("user").CoreV1().Namespaces()
		for i := range 100 {
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{"a":"%d"}}}`, i)
			_, err := namespaces.Patch(t.Context(), "default", types.MergePatchType, patch, metav1.PatchOptions{})
			must(t, err)
		}
		if settle(); !errors.Is(ended(), syncer.ErrStartAfresh) {
			t.Errorf("got %v, want to start afresh", ended())
		}
	})
}

func TestRunOutlastsAnOutageInWhichMuchHasChanged(t *testing.T) {
	// One default handler sleeps from the bubble's clock until the real one, which is for decades.
	defer func(all []utilruntime.ErrorHandler) { utilruntime.ErrorHandlers = all }(utilruntime.ErrorHandlers)
	utilruntime.ErrorHandlers = nil
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		above := connect(upper.Cluster)
		_, ended := serveUntilItEnds(t, above, connect(lower.Cluster))
		upper.addClaim("deleted", "disks", "")
		upper.addClaim("changed", "disks", "")
		client := above.Client.(*fakecluster.Client)
		client.Intercept(func(context.Context, fakecluster.Request, func() error) error { return errors.New("no route") })
		client.CloseWatches()
		upper.deleteClaim("deleted")
		upper.patchClaim("changed", `{"metadata":{"labels":{"a":"b"}}}`)
		upper.addClaim("one", "disks", "")
		upper.addClaim("two", "disks", "")
		client.Intercept(nil)
		settle()
		settle()
		must(t, ended())
		lower.wantDisks(3)
	})
}

// twins returns an upper cluster, and a function that copies its etcd.
func twins(t *testing.T) (original, lower admin, copyEtcd func() admin) {
	original, lower = newAdmins(t)
	return original, lower, func() admin {
		copied, _ := newAdmins(t)
		copied.Restore(original.Snapshot())
		return copied
	}
}

func TestCopyOfTheUpperEtcdDestroysNothingBesideItsOriginal(t *testing.T) {
	for name, age := range map[string]time.Duration{"made just now": 0, "made earlier": time.Minute} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				original, lower, copyEtcd := twins(t)
				servePair(original, lower, validOptions())
				original.addClaim("db", "disks", "")
				original.addClaim("scratch", "disks", "")
				kept := original.addClaim("kept", "disks", "")
				original.patchVolume(kept, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
				original.deleteClaim("kept")
				time.Sleep(time.Second)
				drill := copyEtcd()
				time.Sleep(age)

				_, stop := serve(t, connect(drill.Cluster), connect(lower.Cluster), validOptions())
				drill.deleteClaim("db")
				drill.patchVolume(kept, `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
				original.deleteClaim("scratch")
				time.Sleep(70 * time.Minute)
				lower.wantDisks(3)
				if lower.Claim("default", "db").DeletionTimestamp != nil {
					t.Error("the original's lower claim is being deleted")
				}
				original.wantEvent("DestructionPaused", "a copy of it runs beside it")
				drill.wantEvent("DestructionPaused", "a copy of it runs beside it")

				stop()
				time.Sleep(65 * time.Minute)
				if lower.wantDisks(2); lower.Claim("default", "scratch") != nil {
					t.Error("the original's own deletion is not carried out")
				}
			})
		})
	}
}

// This is also what a copy sees while its original has an outage.
func TestRestoredUpperClusterDestroysAgainAfterAnHourAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		_, stop := servePair(upper, lower, validOptions())
		upper.addClaim("db", "disks", "")
		backup := upper.Snapshot()
		settle()
		stop()
		upper.Restore(backup)

		_, stop = servePair(upper, lower, validOptions())
		upper.deleteClaim("db")
		upper.addClaim("new", "disks", "")
		stop()
		time.Sleep(2 * time.Hour) // Nobody listens for the original meanwhile.
		servePair(upper, lower, validOptions())
		servePair(upper, lower, validOptions()) // A replica does not make the time pass faster.
		time.Sleep(45 * time.Minute)
		lower.wantDisks(2)
		time.Sleep(10 * time.Minute)
		lower.wantDisks(1)
	})
}

func TestReplicasAndRestartsDestroyAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		deleteAtOnce := func(name string, left int) {
			t.Helper()
			must(t, upper.Client("user").CoreV1().PersistentVolumeClaims("default").Delete(t.Context(), name, metav1.DeleteOptions{}))
			time.Sleep(time.Second)
			lower.wantDisks(left)
		}
		_, stopFirst := servePair(upper, lower, validOptions())
		_, stopSecond := servePair(upper, lower, validOptions())
		upper.addClaim("one", "disks", "")
		upper.addClaim("two", "disks", "")
		deleteAtOnce("one", 1)
		stopFirst()
		stopSecond()
		serve(t, connect(upper.Cluster), connect(lower.Cluster), validOptions())
		deleteAtOnce("two", 0)
		if found, _ := upper.findEvent("DestructionPaused", ""); found {
			t.Error("replicas were taken for copies")
		}
	})
}

func TestWithoutItsLeasesOnlyDestructionWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		below := connect(lower.Cluster)
		client := below.Client.(*fakecluster.Client)
		client.Intercept(func(_ context.Context, r fakecluster.Request, run func() error) error {
			if r.Resource == "leases" {
				return apierrors.NewForbidden(schema.GroupResource{Resource: r.Resource}, r.Name, errors.New("no role"))
			}
			return run()
		})
		serve(t, connect(upper.Cluster), below, validOptions())
		upper.addClaim("db", "disks", "")
		upper.patchVolume(upper.addClaim("kept", "disks", ""), `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
		upper.deleteClaim("db")
		upper.deleteClaim("kept")
		if lower.wantDisks(2); lower.Claim("default", "kept") != nil {
			t.Error("a release under Retain waits too")
		}
		upper.wantEvent("RequestRefused", "the lower cluster: leases")
		upper.wantEvent("DestructionPaused", "deploy/lower.yaml")

		client.Intercept(nil)
		settle()
		settle()
		lower.wantDisks(1)
	})
}

func TestAtRestAPairCostsFourRequestsInTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		both := []syncer.Cluster{connect(upper.Cluster), connect(lower.Cluster)}
		serve(t, both[0], both[1], validOptions())
		upper.addClaim("one", "disks", "")
		upper.addClaim("two", "disks", "")
		var requests atomic.Int32
		for _, c := range both {
			c.Client.(*fakecluster.Client).Intercept(func(_ context.Context, _ fakecluster.Request, run func() error) error {
				requests.Add(1)
				return run()
			})
		}
		if settle(); requests.Load() != 4*12 {
			t.Errorf("%d requests in two minutes", requests.Load())
		}
	})
}

func TestClaimThatVeleroRestoresWithoutItsVolumeWaitsWhileItsDataExists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		_, stop := servePair(upper, lower, validOptions())
		upper.addClaim("db", "disks", "")
		upper.addClaim("scratch", "disks", "")
		stop()
		volume := upper.abandon("db")
		upper.abandon("scratch")
		for _, name := range []string{"db", "scratch", "destroyed"} {
			claim := newClaim(name)
			claim.Labels = map[string]string{"velero.io/restore-name": "monday"}
			create(t, upper.Client("velero"), claim)
		}
		s, _ := servePair(upper, lower, validOptions())
		upper.wantEvent("LowerNameTaken", "with volumeName "+volume)
		lower.wantDisks(3) // The claim whose disk is gone gets an empty one, as in one cluster.

		upper.patchClaim("scratch", `{"metadata":{"labels":null}}`)
		lower.wantDisks(4)
		upper.deleteClaim("db")
		upper.addClaim("db", "disks", volume)
		wantLowerClaim(t, s, "db", "db")
	})
}
