package snapshot

import (
	"strings"
	"testing"

	"github.com/tandem/tandem/test/harness"
)

const lostMark = "tandem.internal/lost"

// takeWaiting is take for a lower class that waits for a pod.
func (f *fixture) takeWaiting() taken {
	f.Helper()
	f.up.addClaim("db")
	f.down.consume("db")
	return f.takeOf("db", "monday")
}

var sources = map[string]func(*pvc){"restore": from("monday"), "clone": cloneOf("db")}

// Retaining a volume and binding it to a new claim is the usual way to rename a claim, or move it to another namespace.
func TestUnfilledVolumeGivesItsNextClaimNoEmptyDisk(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{waits: true})
			f.start()
			f.takeWaiting()
			f.down.write("db", "before")
			f.up.addClaim("copy", source)
			volume := f.up.awaitBound("copy").text("spec.volumeName")
			f.up.patch(volumes, volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
			move := func(old, next string, edits ...func(*pvc)) {
				f.up.remove(claims, old)
				f.down.awaitCount(claims, 1)
				f.reserve(volume, f.id, next)
				f.up.addClaim(next, append(edits, toVolume(volume))...)
				f.up.awaitBound(next)
			}

			move("copy", "renamed")
			f.up.await(volumes, volume, "to be lost, or have a lower claim", func(o object) bool { return o.GetAnnotations()[lostMark] != "" || len(f.down.list(claims)) > 1 })
			if len(f.down.list(claims)) > 1 {
				f.down.consume("renamed")
				f.down.assertHolds("renamed", "before")
			}
			f.up.awaitEvent("renamed", "VolumeLost", "with the same data source")

			move("renamed", "again", source)
			f.down.consume("again")
			f.down.assertHolds("again", "before")
		})
	}
}

func TestRetainedVolumeThatIsUnfilledKeepsItsSource(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{waits: true})
			f.start()
			monday := f.takeWaiting()
			f.down.write("db", "before")
			volume := f.retainUnfilled(source)
			f.deleteSource(name, monday)
			if name == "restore" {
				monday.assertIntact()
			}

			f.reserve(volume, f.id, "copy")
			f.up.addClaim("copy", source, toVolume(volume))
			f.down.consume("copy")
			f.down.assertHolds("copy", "before")
		})
	}
}

// The binder gives a claim any free volume that fits, whatever its data source.
func TestCopyThatIsBoundToAFreeLowerVolumeIsRefused(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{})
			f.start()
			f.take()
			f.addFreeVolume()
			f.up.addClaim("copy", source)
			equal(t, "the lower claim's volume", f.down.awaitBound("copy").text("spec.volumeName"), f.id)
			copied := f.up.await(claims, "copy", "to be bound or refused", func(o object) bool {
				return o.text("status.phase") == "Bound" || f.up.said("copy", "was not filled")
			})
			equal(t, "the claim's phase", copied.text("status.phase"), "Pending")
		})
	}
}

func TestBoundRestoreThatGetsAFreeLowerVolumeIsReported(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	f.start()
	f.takeWaiting()
	f.up.addClaim("copy", from("monday"))
	f.up.awaitBound("copy")
	f.addFreeVolume()
	// The lower scheduler does this for the first pod.
	f.down.patch(volumes, f.id, `{"metadata":{"annotations":{"pv.kubernetes.io/bound-by-controller":"yes"}},"spec":{"claimRef":{"namespace":%q,"name":"copy","uid":%q}}}`,
		f.id, f.down.get(claims, "copy").GetUID())
	f.up.awaitEvent("copy", "VolumeLost", "was not filled")
}

func (f *fixture) addFreeVolume() {
	f.Helper()
	f.down.create(volumes, f.id, `"spec":{"storageClassName":%q,"accessModes":["ReadWriteOnce"],"capacity":{"storage":"1Gi"},"csi":{"driver":%q,"volumeHandle":"other"}}`, f.id, harness.Driver)
	f.down.awaitField(volumes, f.id, "status.phase", "Available")
}

func (s side) said(about, text string) bool {
	for _, event := range s.list(kind{GroupVersionResource: claims.GroupVersion().WithResource("events"), namespaced: true}) {
		if event.text("involvedObject.name") == about && strings.Contains(event.text("message"), text) {
			return true
		}
	}
	return false
}
