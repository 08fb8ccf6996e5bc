package e2e

import "testing"

// One claim in sixteen has a UID that starts with the digit in a name such as restored-1.
func TestCloneIsNotServedFromAReservedVolumeWhoseNameEndsInADigitOfItsUID(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	r := f.start()
	f.provision("db")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")

	wrong := f.down.addDatabase("earlier")
	earlier := f.down.volume(wrong.volume)
	f.down.setPolicy(wrong.volume, retain)
	f.down.deleteClaim("earlier")
	f.down.deleteVolume(wrong.volume)
	f.down.awaitNoVolume(wrong.volume)
	wrong.volume = f.id + "-restored-" + string(f.down.claim("clone").UID[:1])
	f.down.addVolume(wrong.volume, func(v *pv) {
		v.Annotations, v.Spec = earlier.Annotations, earlier.Spec
		v.Spec.StorageClassName, v.Spec.PersistentVolumeReclaimPolicy = lateClass, retain
		v.Spec.ClaimRef.Name, v.Spec.ClaimRef.UID, v.Spec.ClaimRef.ResourceVersion = "clone", "", ""
	})
	f.down.assertHolds("clone", wrong)
	r.awaitQuiet()
	f.assertNotServedFrom(r, "clone", wrong)
}
