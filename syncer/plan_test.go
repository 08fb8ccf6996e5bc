package syncer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

const allObjects = theUpperClaim | theUpperVolume | theLowerClaim | theLowerVolume

// boundWorld is a converged pair, made by the builders that the plan uses.
func boundWorld() *world {
	options := Options{Owner: "edge", Nodes: []string{"virtual"}, Classes: map[string]string{"up": "down"}}.withDefaults()
	size := requesting(resource.MustParse("1Gi"))
	w := &world{Options: &options, name: "pvc-u1", now: time.Unix(1000, 0), upperCluster: "upper", lowerCluster: "lower", upperClass: &storagev1.StorageClass{}}
	w.since = w.now
	w.claim = &pvc{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "db", UID: "u1", ResourceVersion: "10"},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: ptr.To("up"), Resources: size},
	}
	w.target.name = idOf(w.claim).name()
	lower, _ := w.newLowerClaim()
	lower.UID, lower.Spec.VolumeName = "l1", "disk"
	record, _ := readRecord[claimRecord](lower)
	w.lower = &lowerClaim{lower, *record}
	w.disk = &pv{
		ObjectMeta: metav1.ObjectMeta{Name: "disk", UID: "d1", Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: "driver"}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "driver", VolumeHandle: "h1"}},
			Capacity:               size.Requests, ClaimRef: idOf(lower).ref(), PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		},
	}
	w.volume = w.newUpperVolume()
	w.record, _ = readRecord[volumeRecord](w.volume)
	w.claim.Spec.VolumeName = w.name
	w.claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: size.Requests}
	lower.Status = *w.claim.Status.DeepCopy()
	w.volume.Status.Phase, w.disk.Status.Phase = corev1.VolumeBound, corev1.VolumeBound
	return w
}

// Edits of a world. Each also does what the binder would do next.
var (
	noClaim = func(w *world) {
		if w.claim = nil; w.volume != nil {
			w.volume.Status.Phase = corev1.VolumeReleased
		}
	}
	noVolume = func(w *world) { w.volume, w.record = nil, nil }
	noLower  = func(w *world) {
		if w.lower = nil; w.disk != nil {
			w.disk.Status.Phase = corev1.VolumeReleased
		}
	}
	noDisk       = func(w *world) { w.disk = nil }
	unpublished  = func(w *world) { noVolume(w); w.claim.Spec.VolumeName, w.claim.Status.Phase = "", corev1.ClaimPending }
	unrecorded   = func(w *world) { w.record.LowerVolume = diskID{}; mark(&w.volume.ObjectMeta, w.Owner, *w.record) }
	lowerPending = func(w *world) {
		if w.disk, w.lower.Spec.VolumeName, w.lower.Status.Phase = nil, "", corev1.ClaimPending; w.record != nil {
			unrecorded(w)
		}
	}
	fresh       = func(w *world) { unpublished(w); w.lower, w.disk = nil, nil }
	upperRetain = func(w *world) { w.volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain }
	lowerRetain = func(w *world) { w.disk.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain }
	marked      = func(w *world) {
		w.markDisk(w.disk, claimID{"ns", "db", "l1"})
		w.diskRecord, _ = readRecord[diskRecord](w.disk)
	}
	volumeDeleted = func(w *world) { w.volume.DeletionTimestamp = &metav1.Time{} }
	lowerDeleted  = func(w *world) { w.lower.DeletionTimestamp = &metav1.Time{} }
	available     = func(w *world) {
		w.claim, w.volume.Spec.ClaimRef, w.volume.Status.Phase = nil, nil, corev1.VolumeAvailable
	}
	scheduled = func(w *world) {
		w.placement, w.claim.Annotations = placedHere, map[string]string{volumehelper.AnnSelectedNode: "virtual"}
	}
	moved        = func(w *world) { w.placement = placedElsewhere }
	sawUnbound   = func(w *world) { w.sawUnbound = true }
	later        = func(w *world) { w.now = w.now.Add(time.Hour) }
	collecting   = func(w *world) { w.DeleteOrphansAfter, w.orphanSince = time.Minute, w.now }
	remade       = func(w *world) { w.volume.CreationTimestamp = metav1.NewTime(w.now.Add(time.Hour)) }
	otherUpper   = func(w *world) { w.upperCluster = "another" }
	otherLower   = func(w *world) { w.lowerCluster = "another" }
	waitingClass = &storagev1.StorageClass{VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)}
)

func volumeOf(owner string, lowerClaim claimID) func(*world) {
	return func(w *world) {
		w.record, w.volume.Labels = nil, nil
		if owner != "" {
			mark(&w.volume.ObjectMeta, owner, volumeRecord{header: headerFor(w.volume), LowerClaim: lowerClaim})
		}
	}
}

type edits = []func(*world)

func TestEveryStateHasItsStep(t *testing.T) {
	const release = theUpperClaim | theUpperVolume
	for _, row := range []struct {
		name  string
		edits edits
		// reads must be read live before the step is taken.
		reads  objects
		do     action
		state  state
		reason string
	}{
		// Each of the four objects there or not.
		{name: "all four", state: stateBound},
		{name: "no disk", edits: edits{noDisk}, reads: theLowerClaim | theLowerVolume, do: updateVolume, reason: reasonLost},
		{name: "no lower claim", edits: edits{noLower}, reads: theLowerClaim | theLowerVolume, do: updateVolume, reason: reasonLost},
		{name: "nothing below", edits: edits{noLower, noDisk}, reads: theLowerClaim | theLowerVolume, do: updateVolume, reason: reasonLost},
		{name: "no volume", edits: edits{unpublished}, do: publish},
		{name: "both claims only", edits: edits{unpublished, lowerPending}, state: statePending},
		{name: "claim and disk only", edits: edits{noVolume, noLower}, state: stateNone},
		{name: "claim only", edits: edits{fresh}, do: createLowerClaim},
		{name: "no claim", edits: edits{noClaim}, reads: release, do: deleteLowerClaim},
		{name: "volume and lower claim only", edits: edits{noClaim, noDisk}, reads: release | theLowerVolume, do: deleteLowerClaim},
		{name: "both volumes only", edits: edits{noClaim, noLower}, reads: theUpperClaim | theLowerClaim | theLowerVolume, do: deleteVolume},
		{name: "volume only", edits: edits{noClaim, noLower, noDisk}, reads: theUpperClaim | theLowerClaim | theLowerVolume, do: deleteVolume},
		{name: "nothing above", edits: edits{noClaim, noVolume}, state: stateOrphan, reason: reasonOrphaned},
		{name: "lower claim only", edits: edits{noClaim, noVolume, lowerPending}, state: stateOrphan, reason: reasonOrphaned},
		{name: "disk only", edits: edits{noClaim, noVolume, noLower}, state: stateNone},
		{name: "nothing", edits: edits{noClaim, noVolume, noLower, noDisk}, state: stateNone},

		// Provisioning.
		{name: "upper class waits", edits: edits{fresh, func(w *world) { w.upperClass = waitingClass }}, state: stateNone},
		{name: "upper class waits, pod passed", edits: edits{fresh, func(w *world) { w.upperClass, w.forPod = waitingClass, true }}, do: createLowerClaim},
		{name: "upper class missing", edits: edits{fresh, func(w *world) { w.upperClass = nil }}, state: statePending, reason: reasonUnservable},
		{name: "another node", edits: edits{fresh, moved}, state: stateNone},
		{name: "claim terminating", edits: edits{fresh, func(w *world) { w.claim.DeletionTimestamp = &metav1.Time{} }}, state: stateNone},
		{name: "binder has a volume", edits: edits{fresh, func(w *world) { w.staticMatch = true }}, state: statePending},
		{name: "namespace missing", edits: edits{fresh, func(w *world) { w.target.namespaceMissing = true }}, do: createNamespace},
		{name: "name taken", edits: edits{fresh, func(w *world) { w.target.occupant = &pvc{} }}, state: statePending, reason: reasonNameTaken},
		{name: "name taken, scheduled", edits: edits{fresh, scheduled, func(w *world) { w.target.occupant = &pvc{} }}, do: handBack, reason: reasonNameTaken},
		{name: "name taken, handed back before", edits: edits{fresh, scheduled, func(w *world) { w.target.occupant, w.handBacks = &pvc{}, 1 }}, state: statePending, reason: reasonNameTaken},
		{name: "claim looks unbound after its volume", edits: edits{fresh, func(w *world) { w.sawPublished = true }}, reads: release, do: createLowerClaim},
		{name: "lower class waits", edits: edits{unpublished, lowerPending, func(w *world) { w.lowerClass = waitingClass }}, do: publish},
		{name: "slow below", edits: edits{unpublished, lowerPending, later}, state: statePending, reason: reasonWaiting},
		{name: "in a moving backlog", edits: edits{unpublished, lowerPending, later, func(w *world) { w.progress = progress{w.now, w.since} }}, state: statePending},
		{name: "overtaken by later claims", edits: edits{unpublished, lowerPending, later, func(w *world) { w.progress = progress{w.now, w.now} }}, state: statePending, reason: reasonWaiting},
		{name: "failing below, briefly", edits: edits{unpublished, lowerPending, scheduled, func(w *world) { w.failing = true }}, state: statePending},
		{name: "failing below, for long", edits: edits{unpublished, lowerPending, scheduled, later, func(w *world) { w.failing = true }}, do: handBack},
		{name: "data source dropped below", edits: edits{unpublished, func(w *world) { w.claim.Spec.DataSourceRef = &corev1.TypedObjectReference{} }}, state: statePending, reason: reasonUnservable},
		{name: "disk too small", edits: edits{unpublished, func(w *world) { w.disk.Spec.Capacity = nil }}, state: statePending, reason: reasonUnservable},
		{name: "publishing after a withdrawal", edits: edits{unpublished, func(w *world) { w.withdrew = true }}, reads: theUpperClaim | theLowerClaim, do: publish},
		{name: "write in doubt", edits: edits{fresh, func(w *world) { w.doubted = theLowerClaim }}, reads: theLowerClaim, do: createLowerClaim},

		// Withdrawing what was never published.
		{name: "seen deleted", edits: edits{unpublished, noClaim, sawUnbound}, reads: release, do: deleteLowerClaim},
		{name: "seen deleted after publishing", edits: edits{unpublished, noClaim, sawUnbound, func(w *world) { w.sawPublished = true }}, state: stateOrphan, reason: reasonOrphaned},
		{name: "moved", edits: edits{unpublished, moved}, reads: release, do: deleteLowerClaim},
		{name: "moved, used below", edits: edits{unpublished, moved, func(w *world) { w.lower.Annotations[volumehelper.AnnSelectedNode] = "real" }}, state: stateOrphan, reason: reasonOrphaned},
		{name: "moved, etcd restored", edits: edits{unpublished, moved, func(w *world) { w.claim.ResourceVersion = "9" }}, reads: release, state: stateOrphan, reason: reasonOrphaned},
		{name: "moved, hand-made disk", edits: edits{unpublished, moved, func(w *world) { w.disk.Annotations = nil }}, reads: release, do: retainDisk},
		{name: "another syncer won", edits: edits{volumeOf("other", claimID{})}, reads: theUpperVolume, do: deleteLowerClaim},
		{name: "owner label edited", edits: edits{volumeOf("other", claimID{"ns", "db", "l1"})}, state: stateOrphan, reason: reasonOrphaned},
		{name: "retired", edits: edits{volumeOf("", claimID{}), collecting, later}, state: stateOrphan, reason: reasonOrphaned},

		// Orphans.
		{name: "orphan in its grace", edits: edits{noClaim, noVolume, collecting}, state: stateOrphan, reason: reasonOrphaned},
		{name: "orphan past its grace", edits: edits{noClaim, noVolume, collecting, later}, reads: release, do: deleteLowerClaim, reason: reasonOrphanDeleted},
		{name: "orphan of a Retain class", edits: edits{noClaim, noVolume, collecting, later, func(w *world) { w.lower.record.Retain = true }}, reads: release, do: retainDisk},
		{name: "orphan under the brake", edits: edits{noClaim, noVolume, collecting, later, func(w *world) { w.orphanBrake = true }}, state: stateOrphan, reason: reasonOrphaned},
		{name: "orphan of another cluster", edits: edits{noClaim, noVolume, collecting, later, otherUpper}, state: stateOrphan, reason: reasonOrphaned},

		// In use.
		{name: "finalizer stripped", edits: edits{func(w *world) { w.volume.Finalizers = nil }}, do: guardVolume},
		{name: "volume deleted while bound", edits: edits{volumeDeleted}, state: stateBound},
		{name: "volume deleted before binding", edits: edits{volumeDeleted, func(w *world) { w.claim.Spec.VolumeName, w.volume.Status.Phase = "", corev1.VolumePending }}, reads: theUpperClaim | theLowerVolume, do: guardVolume},
		{name: "volume removed by force", edits: edits{noVolume}, reads: release | theLowerClaim, do: publish, reason: reasonRecovered},
		{name: "claim restored", edits: edits{func(w *world) { w.claim.UID = "u2" }}, reads: theUpperClaim, do: updateVolume},
		{name: "waiting for a pod below", edits: edits{lowerPending}, state: stateBound},
		{name: "lower claim that may be the one given up", edits: edits{lowerPending, func(w *world) { w.record.Unprovisioned = true; unrecorded(w) }}, reads: theLowerClaim, do: updateVolume},
		{name: "disk not yet recorded", edits: edits{unrecorded}, do: updateVolume},
		{name: "label added", edits: edits{func(w *world) { w.claim.Labels = map[string]string{"a": "b"} }}, do: sendMetadata},
		{name: "resized", edits: edits{func(w *world) { w.claim.Spec.Resources = requesting(resource.MustParse("2Gi")) }}, do: sendRequest},
		{name: "grown below", edits: edits{func(w *world) { w.lower.Status.Capacity = requesting(resource.MustParse("2Gi")).Requests }}, do: updateStatus},
		{name: "Retain set above", edits: edits{upperRetain}, do: retainDisk},
		{name: "Retain set below", edits: edits{lowerRetain}, do: updateVolume, reason: reasonRetained},
		{name: "Retain taken back above", edits: edits{marked}, reads: theUpperVolume | theLowerClaim, do: restoreDisk},
		{name: "lower claim terminating", edits: edits{lowerDeleted}, state: statePending, reason: reasonDeletedBelow},
		{name: "lower claim gone, retained", edits: edits{upperRetain, marked, noLower}, reads: theUpperClaim | theLowerClaim, do: createLowerClaim, reason: reasonDeletedBelow},
		{name: "lower claim gone, disk taken", edits: edits{upperRetain, marked, noLower, func(w *world) { w.disk.Spec.ClaimRef.UID = "stranger" }}, reads: theLowerClaim | theLowerVolume, do: updateVolume, reason: reasonLost},
		{name: "lower claim gone, disk recycled", edits: edits{upperRetain, noLower, func(w *world) { w.disk.Spec.ClaimRef = nil }}, reads: theLowerClaim | theLowerVolume, do: updateVolume, reason: reasonLost},
		{name: "disk replaced under its name", edits: edits{func(w *world) { w.disk.UID, w.disk.Spec.CSI.VolumeHandle = "d2", "h2" }}, reads: theLowerClaim | theLowerVolume, do: updateVolume, reason: reasonLost},
		{name: "disk restored under a new UID", edits: edits{func(w *world) { w.disk.UID = "d2" }}, do: updateVolume},
		{name: "new lower claim for the kept disk", edits: edits{upperRetain, marked, func(w *world) { w.lower.UID = "l2" }}, reads: theLowerVolume, do: reserveDisk},
		{name: "given to another claim", edits: edits{func(w *world) { w.claim.Name, w.volume.Spec.ClaimRef.Name = "other", "other" }}, reads: release, do: retainDisk},
		{name: "damaged record", edits: edits{noClaim, func(w *world) { w.damage = errors.New("damaged") }}, state: stateLost, reason: reasonDamagedRecord},

		// Releasing.
		{name: "claim gone, binder behind", edits: edits{func(w *world) { w.claim = nil }}, state: stateReleasing},
		{name: "claim seen deleted", edits: edits{noClaim, func(w *world) { w.deletedClaim = "u1" }}, reads: theUpperVolume, do: deleteLowerClaim},
		{name: "both claims seen to go", edits: edits{noClaim, noLower, func(w *world) { w.deletedClaim, w.deletedLowerClaim, w.dropped = "u1", "l1", true }}, do: deleteVolume},
		{name: "released, Retain above", edits: edits{noClaim, upperRetain}, do: retainDisk},
		{name: "released, Retain below", edits: edits{noClaim, lowerRetain}, do: updateVolume, reason: reasonRetained},
		{name: "released, made safe", edits: edits{noClaim, upperRetain, marked}, reads: release | theLowerVolume, do: deleteLowerClaim},
		{name: "released, kept", edits: edits{noClaim, upperRetain, marked, noLower}, state: stateRetained},
		{name: "released, kept, then Delete", edits: edits{noClaim, marked, noLower}, reads: release, do: restoreDisk},
		{name: "released, kept, volume deleted", edits: edits{noClaim, upperRetain, marked, noLower, volumeDeleted}, reads: theUpperClaim | theLowerClaim | theLowerVolume, do: guardVolume},
		{name: "released, kept, disk missing", edits: edits{noClaim, upperRetain, noLower, noDisk}, reads: theLowerClaim | theLowerVolume, do: updateVolume, reason: reasonLost},
		{name: "released, kept, disk seen deleted", edits: edits{noClaim, upperRetain, noLower, noDisk, func(w *world) { w.deletedDisk = "d1" }}, reads: theLowerClaim | theLowerVolume, do: deleteVolume},
		{name: "released, Retain, never had a disk", edits: edits{noClaim, upperRetain, lowerPending}, reads: release | theLowerClaim, do: updateVolume},
		{name: "released, lower claim terminating", edits: edits{noClaim, lowerDeleted}, state: stateReleasing},
		{name: "released in a restored cluster", edits: edits{noClaim, otherUpper}, state: stateOrphan, reason: reasonOrphaned},
		{name: "released after a restore in the same cluster", edits: edits{noClaim, remade}, state: stateOrphan, reason: reasonOrphaned},
		{name: "in use after such a restore", edits: edits{remade}, do: updateVolume},
		{name: "released after being missed", edits: edits{noClaim, func(w *world) { w.sawOrphaned = true }}, state: stateOrphan, reason: reasonOrphaned},
		{name: "released, wrong lower cluster", edits: edits{noClaim, noLower, noDisk, otherLower}, state: stateLost, reason: reasonLost},
		{name: "claimRef cleared, phase behind", edits: edits{noClaim, func(w *world) { w.volume.Spec.ClaimRef = nil }}, state: stateRetained},
		{name: "available and deleted", edits: edits{available, volumeDeleted}, reads: theUpperVolume, do: retainDisk},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := boundWorld()
			for _, edit := range row.edits {
				edit(w)
			}
			d := plan(w)
			for ; d.do == confirm && w.live != allObjects && d.read&^w.live != 0; d = plan(w) {
				w.live |= d.read
			}
			if d.do != rest {
				d.state = stateUnknown
			}
			const form = "step %q after reading %04b, state %d, Event %q"
			got, want := fmt.Sprintf(form, d.do, w.live, d.state, d.notice.reason), fmt.Sprintf(form, row.do, row.reads, row.state, row.reason)
			if got != want {
				t.Errorf("\n got %s\nwant %s\n%s", got, want, d.patch)
			}
		})
	}
}

func TestRefusedStepWaitsAndLetsOthersPass(t *testing.T) {
	w := boundWorld()
	w.claim.Spec.Resources = requesting(resource.MustParse("2Gi"))
	w.refusals = refusals{sendRequest: {patch: plan(w).patch, message: "over quota", retryAt: w.now.Add(time.Minute)}}
	if d := plan(w); d.do != updateStatus || !strings.Contains(d.patch, "over quota") {
		t.Fatalf("got %q with %s, want the refusal in the status", d.do, d.patch)
	}
	later(w)
	if d := plan(w); d.do != sendRequest {
		t.Fatalf("got %q, want another try", d.do)
	}
}

func TestRecordChoosesTheLowerClaim(t *testing.T) {
	w := boundWorld()
	other := &lowerClaim{w.lower.DeepCopy(), w.lower.record}
	other.UID, other.Spec.VolumeName = "a-second", "another-disk"
	if chosen, strays := chooseLowerClaim([]*lowerClaim{other, w.lower}, w.record); chosen != w.lower || !slices.Equal(strays, []*lowerClaim{other}) {
		t.Error("the recorded claim was not chosen")
	}
	if chosen, _ := chooseLowerClaim([]*lowerClaim{other}, w.record); chosen != nil {
		t.Error("a claim with another disk took the recorded one's place")
	}
}
