package snapshot

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tandem/tandem/syncer"
)

// moveRestore restores the claim copy and its volume into another upper cluster, and starts a syncer there.
func (f *fixture) moveRestore() (second side, volume string) {
	volume = f.up.awaitBound("copy").text("spec.volumeName")
	saved := f.up.get(volumes, volume)
	second = f.onThird(syncer.StandInDriver)
	must(f, third.AddNode(f.Context(), f.id, nil))
	unstructured.RemoveNestedField(saved.Object, "spec", "claimRef", "uid")
	second.restore(volumes, saved, volume, "")
	second.addClaim("copy", from("monday"), toVolume(volume))
	f.startWith(third.syncer, lower.syncer, f.options)
	second.awaitBound("copy")
	second.awaitEvent("copy", "SharedDisk", "")
	return second, volume
}

func TestMovedRestoreKeepsItsSnapshot(t *testing.T) {
	t.Parallel()
	for name, mishap := range map[string]func(f *fixture, second side){
		"its lower claim is deleted": func(f *fixture, second side) {
			f.down.startDeleting(claims, "copy")
			second.awaitEvent("copy", "DeletedBelow", "")
		},
		"it gets a free volume": func(f *fixture, second side) {
			f.addFreeVolume()
			f.down.patch(volumes, f.id, `{"metadata":{"annotations":{"pv.kubernetes.io/bound-by-controller":"yes"}},"spec":{"claimRef":{"namespace":%q,"name":"copy","uid":%q}}}`,
				f.id, f.down.get(claims, "copy").GetUID())
			second.awaitEvent("copy", "VolumeLost", "was not filled")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{waits: true})
			f.start()
			monday := f.takeWaiting()
			f.up.addClaim("copy", from("monday"))
			second, volume := f.moveRestore()
			f.up.remove(claims, "copy")
			await(t, "the first cluster's volume to go", func() (found bool, _ error) {
				for _, v := range f.up.list(volumes) {
					found = found || v.GetName() == volume
				}
				return found, nil
			}, func(found bool) bool { return !found })

			mishap(f, second)
			f.up.startDeleting(snapshots, "monday")
			await(t, "the snapshot to wait", func() (bool, error) {
				return monday.destroyed() || f.up.said("monday", f.id+"/copy is restored"), nil
			}, func(settled bool) bool { return settled })
			monday.assertIntact()
		})
	}
}
