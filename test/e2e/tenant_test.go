package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/test/harness"
)

// intruder is another tenant, whose claim db names a volume that is not its own.
type intruder struct{ side }

func (f *fixture) intrude(volume string) intruder {
	i := intruder{f.up.in(upper.Namespace(f.T))}
	i.addClaim("db", ofClass(f.id), toVolume(volume))
	return i
}

func (i intruder) assertGetsNothing(r *running) {
	i.t.Helper()
	if pod, err := r.PreparePod(i.t.Context(), i.newPod("app", "db")); err == nil {
		i.t.Fatalf("the intruder's pod gets lower claim %s/%s", pod.Namespace, pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	}
	if i.claim("db").Status.Phase == corev1.ClaimBound {
		i.t.Fatal("the intruder's claim is Bound")
	}
}

func TestClaimThatNamesAnothersVolumeChangesNothingForIt(t *testing.T) {
	f := setUp(t, classes{waits, param(harness.ParamHold, harness.HoldProvisioning)})
	f.resync = 0
	r := f.start()
	volume := "pvc-" + string(f.up.addClaim("db").UID)
	early := f.intrude(volume)
	early.assertGetsNothing(r)
	f.up.selectNode("db", f.id)
	first := f.down.claim("db")
	await(f.down, "provisioning to begin", func() (int, error) { return lower.disks.Held(f.id), nil }, func(n int) bool { return n == 1 })
	early.label("db", "changed")
	early.assertGetsNothing(r)
	lower.disks.Release(f.id)
	equal(t, "lower claim", f.down.awaitBound("db").UID, first.UID)
	equal(t, "volume", f.up.awaitBound("db").Spec.VolumeName, volume)
	data := f.down.write("db")

	late := f.intrude(volume)
	late.assertGetsNothing(r)
	r.stop()
	r = f.start()
	early.assertGetsNothing(r)
	early.deleteClaim("db")
	f.up.label("db", "served")
	f.down.awaitLabel("db", "served")
	f.down.assertKeeps(r.lowerName(f.up, "db"), data)

	f.up.deleteClaim("db")
	data.awaitDestroyed()
	f.up.awaitNoVolume(volume)
	late.assertGetsNothing(r)
}

func TestClaimThatNamesAnothersOrphanDoesNotGetIt(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	volume, data := f.provision("db")
	r.awaitBound(1)
	r.stop()
	f.abandon("db")
	i := f.intrude(volume)

	r = f.start()
	i.assertGetsNothing(r)
	r.awaitResyncs()
	i.assertGetsNothing(r)
	f.down.assertKeeps("db", data)
	f.up.addClaim("db", toVolume(volume))
	f.up.awaitBound("db")
	f.down.assertKeeps(r.lowerName(f.up, "db"), data)
}

// The tenant whose namespace has the shared lower namespace's name chooses its lower claims' names freely.
func TestClaimThatNamesAnothersLowerClaimChangesNothingForIt(t *testing.T) {
	f := setUp(t, classes{})
	f.options.MapNamespace = func(string) string { return f.id }
	lateClass := f.addClasses("late", classes{lower: waits})
	victim := f.up.in(upper.Namespace(t))
	r := f.start()
	victim.addClaim("db", ofClass(f.id))
	victim.awaitBound("db")
	name := r.lowerName(victim, "db")
	data := f.down.write(name)

	f.up.addClaim("clone", ofClass(lateClass), cloneOf(name))
	r.awaitResyncs()
	equal(t, "lower claims", len(f.down.allClaims()), 1)
	victim.deleteClaim("db")
	data.awaitDestroyed()
	f.up.deleteClaim("clone")

	f.up.addClaim(name)
	f.up.awaitBound(name)
	squatter := f.down.write(r.lowerName(f.up, name))
	victim.addClaim("db", ofClass(f.id))
	victim.awaitBound("db")
	equal(t, "both tenants have one disk", f.down.fileOf(r.lowerName(victim, "db")).volume == squatter.volume, false)
	f.down.assertKeeps(r.lowerName(f.up, name), squatter)
}
