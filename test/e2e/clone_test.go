package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func cloneOf(name string) func(*pvc) { return from("", "PersistentVolumeClaim", name) }

// provisionByPod is provision for a lower class that is WaitForFirstConsumer.
func (f *fixture) provisionByPod(r *running, name string, edits ...func(*pvc)) file {
	f.Helper()
	f.up.addClaim(name, edits...)
	f.down.addPod(r.preparePod(f.up.newPod("first-of-"+name, name)), "")
	data := f.down.write(name)
	f.down.awaitScheduled("first-of-" + name)
	f.down.deletePod("first-of-" + name)
	return data
}

// awaitFilled waits for an upper claim to be Bound, and fails unless its lower claim has the data at that moment.
func (f *fixture) awaitFilled(claim string, data file) {
	f.Helper()
	f.up.awaitBound(claim)
	if f.down.claim(claim).Spec.VolumeName == "" {
		f.Fatalf("claim %s is Bound, and its lower claim has no disk", claim)
	}
	f.down.assertHolds(claim, data)
}

// assertPending fails if an upper claim has a volume, or is about to get one.
func (f *fixture) assertPending(name string) {
	f.Helper()
	claim := f.up.claim(name)
	equal(f, "the phase of claim "+name, claim.Status.Phase, corev1.ClaimPending)
	if err := absent(f.up.volumes().Get(f.Context(), "pvc-"+string(claim.UID), metav1.GetOptions{})); err != nil {
		f.Fatalf("claim %s should have no volume: %v", name, err)
	}
}

func (r *running) assertTransient(pod *corev1.Pod) {
	r.t.Helper()
	if _, err := r.PreparePod(r.t.Context(), pod); err == nil || errors.Is(err, syncer.ErrPermanent) {
		r.t.Fatalf("PreparePod returned %v, want a transient error", err)
	}
}

func TestCloneHasTheDataOfItsSourceAsOfBound(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	r := f.start()
	data := f.provisionByPod(r, "db")
	f.up.addClaim("backup", cloneOf("db"))
	f.up.awaitBound("backup")
	f.must(os.WriteFile(data.path, []byte("later"), 0o600))

	f.down.addPod(r.preparePod(f.up.newPod("app", "backup")), "")
	f.down.awaitScheduled("app")
	f.down.assertHolds("backup", data)
	f.down.awaitPlaceholders(0)
	r.awaitBound(2)
	r.assertQuiet()
}

func TestBoundCloneOutlivesItsSourceAndTheLowerNamespace(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	r := f.start()
	data := f.provisionByPod(r, "db")
	f.up.addClaim("clone", cloneOf("db"))
	f.awaitFilled("clone", data)
	f.up.deleteClaim("db")
	data.awaitDestroyed()
	copied := f.down.fileOf("clone")
	copied.content = data.content

	_, err := f.down.claims().Patch(t.Context(), "clone", types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/stuck"}]`), metav1.PatchOptions{})
	f.must(err)
	f.must(lower.Client.CoreV1().Namespaces().Delete(t.Context(), f.id, metav1.DeleteOptions{}))
	stuck := f.down.awaitClaim("clone", "to be stuck", func(c *pvc) bool {
		return c.DeletionTimestamp != nil && !slices.Contains(c.Finalizers, lowerFinalizer)
	})
	f.down.patchClaim("clone", `{"metadata":{"finalizers":null}}`)
	f.down.awaitRebound(stuck, copied)
	f.down.assertKeeps(r.lowerName(f.up, "clone"), copied)
}

func TestCloneThatIsSmallerThanItsSourceStaysPendingWithTheDriversError(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	r := f.start()
	f.provisionByPod(r, "db", func(c *pvc) { c.Spec.Resources.Requests = storage("2Gi") })
	f.up.addClaim("clone", cloneOf("db"))
	f.up.awaitEvent("clone", "ProvisioningFailed", "must be greater than or equal in size")
	raise := []byte(`{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}`)
	_, err := f.up.claims().Patch(t.Context(), "clone", types.MergePatchType, raise, metav1.PatchOptions{})
	f.assertFails(err, "spec is immutable")
	f.assertPending("clone")
	r.assertTransient(f.up.newPod("app", "clone"))

	f.up.deleteClaim("clone")
	f.down.awaitNoClaim("clone")
	f.down.awaitPlaceholders(0)
}

func TestCloneOnAVolumeThatIsNotNamedAfterItsClaimIsServedAndGoesWithIt(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	f.down.editNewVolumes(func(v *pv) { v.Name = f.id + "-disk-of-" + v.Spec.ClaimRef.Name })
	r := f.start()
	data := f.provisionByPod(r, "db")
	f.up.addClaim("clone", cloneOf("db"))
	f.awaitFilled("clone", data)
	copied, volume := f.down.fileOf(r.lowerName(f.up, "clone")), f.up.claim("clone").Spec.VolumeName
	equal(t, "lower volume", copied.volume, f.id+"-disk-of-clone")

	f.up.deleteClaim("clone")
	copied.awaitDestroyed()
	f.up.awaitNoVolume(volume)
	f.down.awaitDisks(1)
}

func TestPreparePodGivesATransientErrorUntilACloneIsFilled(t *testing.T) {
	f := setUp(t, classes{})
	late := f.addClasses("late", classes{waits, func(c *class) {
		waits(c)
		param(harness.ParamHold, harness.HoldProvisioning)(c)
	}})
	r := f.start()
	_, data := f.provision("db")
	f.up.addClaim("clone", ofClass(late), cloneOf("db"))
	pod := f.up.newPod("app", "clone")
	pod.Spec.NodeName = f.id // It skips the scheduler, so that a provider gets it at once.
	pod = f.up.addPod(pod, "")
	await(f.down, "the copy to begin", func() (int, error) {
		r.assertTransient(pod)
		return lower.disks.Held(late), nil
	}, func(n int) bool { return n == 1 })
	r.assertTransient(pod)
	f.assertPending("clone")

	lower.disks.Release(late)
	r.preparePod(pod)
	equal(t, "phase", f.up.claim("clone").Status.Phase, corev1.ClaimBound)
	f.awaitFilled("clone", data)
}

func TestClaimWithAMappedSourceIsBoundOnlyOnceItIsFilled(t *testing.T) {
	f := setUp(t, classes{})
	late := f.addClasses("late", classes{lower: waits})
	data := f.down.addDatabase("golden")
	f.options.MapDataSource = func(_ context.Context, _ *pvc, source corev1.TypedObjectReference) (corev1.TypedObjectReference, error) {
		return corev1.TypedObjectReference{Kind: "PersistentVolumeClaim", Name: source.Name}, nil
	}
	f.down.holdPlaceholders()
	r := f.start()
	f.up.addClaim("db", ofClass(late), from("example.com", "Image", "golden"))
	f.down.awaitPlaceholders(1)
	r.assertTransient(f.up.newPod("app", "db"))
	r.awaitResyncs()
	f.assertPending("db")

	f.down.letFill("db")
	f.awaitFilled("db", data)
	f.down.awaitPlaceholders(0)
}

// assertClonedFrom is for a source that has no file yet.
func (s side) assertClonedFrom(clone, source string) {
	s.t.Helper()
	below := s.claim(clone)
	equal(s.t, "the lower clone's source", below.Spec.DataSource.Name, source)
	equal(s.t, "the lower clone's volume", below.Spec.VolumeName, "pvc-"+string(below.UID))
	equal(s.t, "the lower source's phase", s.claim(source).Status.Phase, corev1.ClaimBound)
}

func TestClaimThatNoPodHasUsedIsCloned(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	r := f.start()
	f.up.addClaim("db")
	f.up.awaitBound("db")
	equal(t, "the source's disk", f.down.claim("db").Spec.VolumeName, "")
	f.up.addClaim("clone", cloneOf("db"))
	f.up.awaitBound("clone")
	f.down.assertClonedFrom("clone", "db")

	f.down.addPod(r.preparePod(f.up.newPod("app", "db", "clone")), "")
	f.down.awaitScheduled("app")
	f.down.awaitPlaceholders(0)
	equal(t, "disks made", lower.disks.Made(f.id), 2)
}

// The source is Bound upstairs, so nothing tells the user that it waits for a pod.
func TestClaimThatNoPodHasUsedIsClonedIntoAnImmediateLowerClass(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	immediate := f.addClasses("immediate", classes{})
	f.start()
	f.up.addClaim("db")
	f.up.awaitBound("db")
	equal(t, "the source's disk", f.down.claim("db").Spec.VolumeName, "")
	f.up.addClaim("clone", cloneOf("db"), ofClass(immediate))
	f.up.awaitBound("clone")
	f.down.assertClonedFrom("clone", "db")
	f.down.awaitPlaceholders(0)
}

func TestPodRunsWithASourceAndItsClone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		classes
		used bool
	}{
		"the source has data":                 {classes{waits, waits}, true},
		"both are new":                        {classes{waits, waits}, false},
		"both are new, of an Immediate class": {classes{lower: waits}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, c.classes)
			r := f.start()
			var data file
			if c.used {
				data = f.provisionByPod(r, "db", selectedFor(f.id))
			} else {
				f.up.addClaim("db")
			}
			f.up.addClaim("clone", cloneOf("db"))
			f.up.addPod(f.up.newPod("app", "db", "clone"), f.id)
			pod := f.up.awaitScheduled("app")
			if f.down.assertClonedFrom("clone", "db"); c.used {
				f.down.assertHolds("clone", data)
			}
			f.down.addPod(r.preparePod(pod), "")
			f.down.awaitScheduled("app")
			f.down.awaitPlaceholders(0)
			equal(t, "disks made", lower.disks.Made(f.id), 2)
		})
	}
}

func TestCloneOfAPendingCloneWaitsUntilThatIsFilled(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	f.options.Patience = 1
	f.down.holdPlaceholders()
	data := f.provisionByPod(f.start(), "db")
	f.up.addClaim("clone", cloneOf("db"))
	f.up.addClaim("second", cloneOf("clone"))
	f.up.awaitEvent("second", "WaitingForLowerCluster", "waiting for claim clone")
	f.assertPending("second")

	f.down.letFill("second")
	f.awaitFilled("second", data)
}

// As in one cluster, a Pending clone is of whichever claim has its source's name when it is filled.
func TestPendingCloneDoesNotKeepItsSource(t *testing.T) {
	t.Parallel()
	for _, down := range []bool{false, true} {
		t.Run(fmt.Sprint("syncer down ", down), func(t *testing.T) {
			f := setUp(t, classes{})
			late := f.addClasses("late", classes{lower: waits})
			f.down.holdPlaceholders()
			r := f.start()
			_, data := f.provision("db")
			f.up.addClaim("clone", ofClass(late), cloneOf("db"))
			f.down.awaitPlaceholders(1)
			if down {
				r.stop()
			}
			f.up.deleteClaim("db")
			if down {
				f.start()
			}
			data.awaitDestroyed()
			f.down.awaitNoClaim("clone")
			f.down.awaitPlaceholders(0)
			f.assertPending("clone")

			_, successor := f.provision("db")
			f.down.letFill("clone")
			f.awaitFilled("clone", successor)
		})
	}
}

func TestSourceOutlivesACopyThatIsUnderWay(t *testing.T) {
	f := setUp(t, classes{})
	slow := f.addClasses("slow", classes{lower: param(harness.ParamHold, harness.HoldProvisioning)})
	r := f.start()
	_, data := f.provision("db")
	f.up.addClaim("clone", ofClass(slow), cloneOf("db"))
	await(f.down, "the copy to begin", func() (int, error) { return lower.disks.Held(slow), nil }, func(n int) bool { return n == 1 })
	f.up.deleteClaim("db")
	f.up.addClaim("db")
	r.await("the source to be released", func(s syncer.Stats) bool { return s.Releasing == 1 })
	r.awaitResyncs()
	data.assertIntact()

	lower.disks.Release(slow)
	f.awaitFilled("clone", data)
	data.awaitDestroyed()
	f.up.awaitBound("db")
	equal(t, "the new claim has the old disk", f.down.fileOf(r.lowerName(f.up, "db")).volume == data.volume, false)
	r.awaitBound(2)
}

func TestCloneThroughAChainIsBoundOnlyOnceTheBottomOneIsFilled(t *testing.T) {
	c, late := setUpChainWithWaitingClass(t)
	c.down.holdPlaceholders()
	c.startBoth()
	_, data := c.provision("db")
	c.up.addClaim("clone", ofClass(late), cloneOf("db"))
	c.down.awaitPlaceholders(1)
	c.high.awaitResyncs()
	c.assertPending("clone")

	c.down.letFill("clone")
	c.awaitFilled("clone", data)
	c.up.deleteClaim("db")
	data.awaitDestroyed()
	c.down.assertHolds("clone", data)
}

func TestSyncerWatchesPodsOnlyOnceAClaimHasADataSource(t *testing.T) {
	f := setUp(t, classes{waits, waits})
	r := f.start()
	data := f.provisionByPod(r, "db", selectedFor(f.id))
	r.awaitBound(1)
	r.awaitResyncs()
	ofPods := func(q harness.Request) bool { return q.Resource == "pods" }
	none(t, "upper requests for pods", r.above.Requests().Where(ofPods))
	if below := r.below.Requests().Where(ofPods); len(below) != 1 || below[0].Verb != "list" {
		t.Errorf("want one list of placeholders at the start, got:%s", below)
	}

	f.up.addClaim("clone", cloneOf("db"))
	f.up.addPod(f.up.newPod("app", "clone"), f.id)
	f.awaitFilled("clone", data)
	if !slices.ContainsFunc(r.above.Requests().Where(ofPods), func(q harness.Request) bool { return q.Verb == "watch" }) {
		t.Error("no watch of pods is recorded, though one waited for a clone")
	}
}
