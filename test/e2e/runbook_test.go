package e2e

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

// throughVelero is an object's metadata as Velero restores it.
func throughVelero(meta metav1.ObjectMeta) metav1.ObjectMeta {
	meta = restored(*meta.DeepCopy())
	maps.DeleteFunc(meta.Annotations, func(key, _ string) bool {
		return key == "pv.kubernetes.io/bind-completed" || key == "pv.kubernetes.io/bound-by-controller" || key == selectedNode
	})
	return meta
}

// restoreWithVelero leaves out a volume whose policy is Delete, or that exists.
func (s side) restoreWithVelero(b backup, volumeExists bool) {
	s.t.Helper()
	claim, volume := b.claim.DeepCopy(), b.volume.DeepCopy()
	volume.Spec.ClaimRef.UID, volume.Spec.ClaimRef.ResourceVersion = "", ""
	if volume.Spec.PersistentVolumeReclaimPolicy == remove {
		claim.Spec.VolumeName = ""
	} else if !volumeExists {
		s.addVolume("", func(v *pv) { v.ObjectMeta, v.Spec = throughVelero(volume.ObjectMeta), volume.Spec })
	}
	s.addClaim("", func(c *pvc) { c.ObjectMeta, c.Spec = throughVelero(claim.ObjectMeta), claim.Spec })
}

func TestRunbookRestoresUpperObjects(t *testing.T) {
	t.Parallel()
	backUp := func(t *testing.T, retained bool) (*fixture, *running, backup, file) {
		f := setUp(t, classes{})
		r := f.start()
		_, data := f.provision("db")
		if retained {
			f.runbook("Back up", 0)
			f.down.awaitPolicy(data.volume, retain)
		}
		return f, r, f.up.backUp("db"), data
	}
	assertRestored := func(f *fixture, r *running, data file) {
		f.up.awaitBound("db")
		r.awaitBound(1)
		f.down.assertHolds(r.lowerName(f.up, "db"), data)
		equal(f, "disks made", lower.disks.Made(f.id), 1)
	}

	t.Run("beside a Released volume", func(t *testing.T) {
		f, r, saved, data := backUp(t, true)
		f.up.deleteClaim("db")
		r.awaitRetained(1)
		f.up.restoreWithVelero(saved, true)
		f.runbook("Restore upper objects", 0)
		assertRestored(f, r, data)
	})
	t.Run("in a new cluster", func(t *testing.T) {
		f, r, saved, data := backUp(t, true)
		r.stop()
		f.up = f.anotherUpper(nil)
		r = f.startWith(third.syncer, lower.syncer, f.options)
		f.up.restoreWithVelero(saved, false)
		assertRestored(f, r, data)
	})
	t.Run("without the volume", func(t *testing.T) {
		f, r, saved, data := backUp(t, false)
		r.stop()
		f.up = f.anotherUpper(nil)
		r = f.startWith(third.syncer, lower.syncer, f.options)
		f.up.restoreWithVelero(saved, false)
		f.up.awaitEvent("db", "LowerNameTaken", "with volumeName "+saved.volume.Name)
		f.up.deleteClaim("db")
		f.up.addClaim("db", toVolume(f.runbook("Restore upper objects", 1, "LOWER_CLAIM=db")))
		assertRestored(f, r, data)
	})
}

func TestRunbookRestoresADiskUnderAnotherName(t *testing.T) {
	f := setUp(t, classes{})
	r, _, data := f.loseDisk()
	before := f.up.claim("db")
	copied := f.down.addCopy("db-monday", data)
	f.runbook("Restore a disk, or import a claim", 0, "LOWER_CLAIM=db-monday")
	f.up.awaitEvent("db", "OfferAccepted", "db-monday")
	r.awaitBound(1)
	f.down.assertKeeps(r.lowerName(f.up, "db"), copied)
	equal(t, "UID of the upper claim", f.up.claim("db").UID, before.UID)
}

func TestOfferToAClaimThatDoesNotExistIsReportedOnTheOfferedClaim(t *testing.T) {
	f := setUp(t, classes{})
	f.start()
	f.down.addDatabase("legacy")
	f.down.offer("legacy", f.offerTo("typo"))
	f.down.awaitEvent("legacy", "OfferRefused", "upper claim "+f.id+"/typo does not exist")
}

func TestRunbookImportsAClaimThatThenResizesAndIsReclaimed(t *testing.T) {
	f := setUp(t, classes{upper: waits})
	r := f.start()
	data := f.down.addDatabase("legacy")
	f.runbook("Restore a disk, or import a claim", 0, "LOWER_CLAIM=legacy")
	f.up.addClaim("db")
	volume := f.up.volume(f.up.awaitBound("db").Spec.VolumeName)
	equal(t, "upper policy", volume.Spec.PersistentVolumeReclaimPolicy, retain)
	equal(t, "the pod's claim", r.lowerName(f.up, "db"), "legacy")

	f.up.resize("db", "2Gi")
	f.up.awaitCapacity("db", "2Gi")
	f.down.awaitCapacity("legacy", "2Gi")
	r.assertQuiet()
	f.up.assertNoEvent("db", corev1.EventTypeWarning)
	f.up.deleteClaim("db")
	r.awaitRetained(1)
	data.assertIntact()
	f.up.setPolicy(volume.Name, remove)
	data.awaitDestroyed()
	equal(t, "disks made", lower.disks.Made(f.id), 1)
}

func TestRunbookMovesAClaimToAnotherLowerCluster(t *testing.T) {
	const runbook = "Switch a claim to a copy"
	f := setUp(t, classes{upper: waits})
	below, options := f.second()
	old, next := f.start(), f.startWith(upper.syncer, third.syncer, options)
	volume, data := f.provision("db", selectedFor(f.id))

	copied := below.addCopy("copy", data)
	f.runbook(runbook, 0, "LOWER="+third.Kubeconfig, "OWNER="+options.Owner, "LOWER_CLAIM=copy")
	f.up.addClaim("db", toVolume("moved-"+f.id))
	f.up.awaitBound("db")
	f.up.addPod(f.up.newPod("app", "db"), "")
	equal(t, "node", f.up.awaitScheduled("app").Spec.NodeName, options.Nodes[0])
	below.assertKeeps(next.lowerName(f.up, "db"), copied)
	old.awaitRetained(1)
	data.assertIntact()

	f.runbook(runbook, 1, "OLD_VOLUME="+volume)
	data.awaitDestroyed()
	below.assertKeeps("copy", copied)
	equal(t, "disks made", lower.disks.Made(f.id)+third.disks.Made(f.id), 2)
}

// It runs alone, because it takes the third cluster back in time. That is the upper cluster of one command, and the
// lower cluster of another.
func TestCommandStartsAfreshAfterAnEtcdRestoreOnEitherSide(t *testing.T) {
	above, below := setUpAlone(t, classes{}), setUpAlone(t, classes{})
	above.up, below.down = above.anotherUpper(nil), below.on(third)
	below.down.addClass(below.id, harness.Driver, waits)
	commands := []*harness.Process{above.command("--upper-kubeconfig", third.kubeconfig), below.command("--lower-kubeconfig", third.kubeconfig)}
	below.up.addClaim("db")
	volume := below.up.awaitBound("db").Spec.VolumeName
	below.down.awaitHolder("db")
	snapshot, err := third.SnapshotEtcd(t.Context())
	above.must(err)

	orphanVolume, orphan := above.provision("db")
	above.must(third.AddNode(t.Context(), below.id, nil))
	below.down.bindOn("db", below.id)
	lost := below.down.write("db")
	below.up.awaitVolume(volume, "to record its disk", func(v *pv) bool { return strings.Contains(v.Annotations[recordKey], lost.volume) })
	above.must(third.RestoreEtcd(t.Context(), snapshot))
	began := time.Now()

	above.up.awaitVolumeEvent(orphanVolume, "Orphaned", "with volumeName "+orphanVolume)
	below.up.awaitEvent("db", "VolumeLost", "its claim is Pending again")
	if took := time.Since(began); took > time.Minute {
		t.Errorf("starting afresh took %s", took)
	}
	for i, side := range []string{"upper", "lower"} {
		above.awaitOutput(commands[i], "the "+side+" cluster: it")
		equal(t, "fresh starts", strings.Count(commands[i].Output(), "Starting afresh"), 1)
	}

	equal(t, "the orphan is listed", strings.Contains(above.runbook("Restore etcd", 0), orphanVolume), true)
	above.up.addClaim("db", toVolume(orphanVolume))
	above.up.awaitBound("db")
	above.down.assertKeeps("db", orphan)

	var stored struct {
		LowerVolume struct{ Driver, Handle string }
	}
	below.must(json.Unmarshal([]byte(below.runbook("Find data whose lower object was deleted", 0, "VOLUME="+volume)), &stored))
	lost.volume = below.down.addVolume(below.id+"-found", func(v *pv) {
		v.Spec.StorageClassName, v.Spec.ClaimRef = "", &corev1.ObjectReference{Namespace: below.id, Name: "found"}
		v.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{
			CSI: &corev1.CSIPersistentVolumeSource{Driver: stored.LowerVolume.Driver, VolumeHandle: stored.LowerVolume.Handle},
		}
	}).Name
	below.down.addClaim("found", ofClass(""), toVolume(lost.volume))
	below.down.assertHolds("found", lost)
	below.runbook("Restore a disk, or import a claim", 0, "LOWER_CLAIM=found")
	below.up.awaitEvent("db", "OfferAccepted", "found")
	below.up.awaitLost(volume, false)
	below.down.assertKeeps("found", lost)
	for _, command := range commands {
		above.terminate(command)
	}
}
