package plan_test

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

type (
	pvc   = corev1.PersistentVolumeClaim
	pv    = corev1.PersistentVolume
	world = plan.World
	edits = []func(*world)
)

func size(text string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(text)}
}

// served is a converged claim: claim "uc" and volume "uv" above, and claim "lc" and volume "lv" below.
func served() *world {
	all := func(string) bool { return true }
	w := &world{
		Settings: &plan.Settings{
			Owner: "edge", Classes: map[string]string{"up": "down"}, AttributeClasses: map[string]string{"gold": "fast"},
			ServeNamespace: all, CopyKey: all, Waits: plan.WaitsFor(time.Minute), Projects: true,
		},
		Name: "pvc-uc", Attempts: plan.Attempts{Now: time.Unix(1e6, 0)}, UpperCluster: "upper", LowerCluster: "lower",
	}
	w.Since, w.UpperClass, w.Target.Name = w.Now, &storagev1.StorageClass{}, cache.NewObjectName("ns", "db")
	w.Placement = plan.PlacedHere
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim := func(meta metav1.ObjectMeta, class, volume string) *pvc {
		meta.Namespace, meta.Name = "ns", "db"
		return &pvc{
			ObjectMeta: meta,
			Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: modes, StorageClassName: &class, VolumeName: volume, Resources: corev1.VolumeResourceRequirements{Requests: size("1Gi")}},
			Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: size("1Gi")},
		}
	}
	volume := func(meta metav1.ObjectMeta, claim *pvc, provisioner, driver string) *pv {
		meta.Name, meta.Annotations = claim.Spec.VolumeName, map[string]string{volumehelper.AnnDynamicallyProvisioned: provisioner}
		return &pv{ObjectMeta: meta, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound}, Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: meta.Name}},
			AccessModes:            modes, Capacity: size("1Gi"), StorageClassName: *claim.Spec.StorageClassName,
			ClaimRef: record.IDOf(claim).Ref(), PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		}}
	}
	w.Claim = claim(metav1.ObjectMeta{UID: "uc"}, "up", w.Name)
	w.Volume = volume(metav1.ObjectMeta{UID: "uv", Finalizers: []string{record.VolumeFinalizer}}, w.Claim, record.Provisioner, record.StandInDriver)
	lower := claim(metav1.ObjectMeta{UID: "lc", Finalizers: []string{record.ClaimFinalizer}, Annotations: map[string]string{record.AnnUpperVolume: w.Name}}, "down", "disk-lc")
	w.Disk = volume(metav1.ObjectMeta{UID: "lv"}, lower, "driver", "driver")
	w.Lower = &plan.LowerClaim{PersistentVolumeClaim: lower}
	lowerRecord(func(r *record.LowerClaim) {
		r.UID, r.UpperClaim, r.Class, r.Sent.Request = "lc", record.IDOf(w.Claim), new("up"), "1Gi"
		r.Holders = record.Holders{{Cluster: "upper", Volume: "uv", Claim: "uc"}}
	})(w)
	w.Record = &record.UpperVolume{}
	upperRecord(func(r *record.UpperVolume) {
		r.UpperCluster, r.LowerCluster, r.UpperClaimUID, r.LowerClaim, r.LowerVolume = "upper", "lower", "uc", w.Lower.ID(), record.DiskOf(w.Disk)
	})(w)
	return w
}

// lowerRecord, upperRecord and diskRecord store a change of a record, and read it back.
func lowerRecord(change func(*record.LowerClaim)) func(*world) {
	return func(w *world) {
		change(&w.Lower.Record)
		w.Lower.Record.Mark(&w.Lower.ObjectMeta, w.Owner)
		stored, _ := record.NewReader().LowerClaim(w.Lower.PersistentVolumeClaim)
		w.Lower.Record = *stored
	}
}

func upperRecord(change func(*record.UpperVolume)) func(*world) {
	return func(w *world) {
		change(w.Record)
		w.Record.Mark(&w.Volume.ObjectMeta, w.Owner)
		w.Record, _ = record.NewReader().UpperVolume(w.Volume)
	}
}

func diskRecord(change func(*record.Disk)) func(*world) {
	return func(w *world) {
		change(w.DiskRecord)
		w.DiskRecord.Mark(&w.Disk.ObjectMeta, w.Owner)
		w.DiskRecord, _ = record.NewReader().Disk(w.Disk)
	}
}

// The edits of a world. Each also does what the binder would do next.

func noClaim(w *world) {
	if w.Claim = nil; w.Volume != nil {
		w.Volume.Status.Phase = corev1.VolumeReleased
	}
}

func noLower(w *world) {
	if w.Lower = nil; w.Disk != nil {
		w.Disk.Status.Phase = corev1.VolumeReleased
	}
}

func noVolume(w *world)      { w.Volume, w.Record = nil, nil }
func noDisk(w *world)        { w.Disk = nil }
func upperRetain(w *world)   { w.Volume.Spec.PersistentVolumeReclaimPolicy = "Retain" }
func lowerRetain(w *world)   { w.Disk.Spec.PersistentVolumeReclaimPolicy = "Retain" }
func volumeDeleted(w *world) { w.Volume.DeletionTimestamp = new(metav1.Unix(1, 0)) }
func lowerDeleted(w *world)  { w.Lower.DeletionTimestamp = new(metav1.Unix(1, 0)) }
func claimPending(w *world)  { w.Claim.Spec.VolumeName, w.Claim.Status.Phase = "", corev1.ClaimPending }
func later(w *world)         { w.Now, w.SawFailure = w.Now.Add(time.Hour), true }

func moved(w *world) {
	w.Placement, w.Claim.Annotations = plan.PlacedElsewhere, map[string]string{volumehelper.AnnSelectedNode: "other"}
}

func overtaken(w *world)  { w.Progress = plan.Progress{Last: w.Now, Newest: w.Now} }
func forPod(w *world)     { w.ForPod = true }
func failing(w *world)    { w.Failing = true }
func justMade(w *world)   { w.Lower.CreationTimestamp.Time = w.Now }
func allWasWell(w *world) { w.SawFailure = false }
func unsettled(w *world)  { w.Placement = plan.Unplaced }
func collecting(w *world) { w.DeleteOrphansAfter, w.OrphanSince = time.Minute, w.Now }
func fresh(w *world)      { unpublished(w); w.Lower, w.Disk = nil, nil }

func waitingClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)}
}

func upperWaits(w *world) { w.UpperClass, w.Placement = waitingClass(), plan.Unplaced }

func lowerImmediate(w *world) { w.LowerClass = &storagev1.StorageClass{} }

func lowerWaits(w *world) { w.LowerClass = waitingClass() }

func noHolderYet(w *world) {
	lowerRecord(func(r *record.LowerClaim) { r.UID, r.Holders = "", record.Holders{{Cluster: "upper"}} })(w)
}

func unpublished(w *world) { noVolume(w); claimPending(w); noHolderYet(w) }

func lowerPending(w *world) {
	w.Disk, w.Lower.Spec.VolumeName, w.Lower.Status.Phase = nil, "", corev1.ClaimPending
}

func unrecorded(w *world) {
	upperRecord(func(r *record.UpperVolume) { r.LowerVolume = record.DiskID{} })(w)
}

func givenToPod(w *world) { upperRecord(func(r *record.UpperVolume) { r.GivenToPod = true })(w) }

func nodeChosenBelow(w *world) { w.Lower.Annotations[volumehelper.AnnSelectedNode] = "real" }

// ourRetain is a disk that we have set to Retain.
func ourRetain(w *world) {
	lowerRetain(w)
	w.DiskRecord = &record.Disk{UpperVolume: w.Name, LowerClaim: w.Lower.ID(), Holders: w.Lower.Record.Holders, FormerPolicy: "Delete"}
	diskRecord(func(*record.Disk) {})(w)
}

func leaving(w *world) { diskRecord(func(r *record.Disk) { r.Leaving = true })(w) }

func shared(w *world) {
	lowerRecord(func(r *record.LowerClaim) {
		r.Holders = r.Holders.With(record.Holder{Cluster: "second", Volume: "sv", Claim: "sc"})
	})(w)
}

func volumeRestored(w *world) { w.Volume.UID = "uv2" }

func available(w *world) {
	w.Claim, w.Volume.Spec.ClaimRef, w.Volume.Status.Phase = nil, nil, corev1.VolumeAvailable
}

// nextClaim binds the volume to a new claim of a name.
func nextClaim(name string) func(*world) {
	return func(w *world) {
		w.Claim.Name, w.Claim.UID, w.Target.Name.Name = name, "uc2", name
		w.Volume.Spec.ClaimRef = record.IDOf(w.Claim).Ref()
		if w.Lower != nil {
			lowerRecord(func(r *record.LowerClaim) { r.Holders = r.Holders.With(record.HolderOf("upper", w.Volume)) })(w)
		}
	}
}

func scheduled(w *world) {
	w.Placement, w.Claim.Annotations = plan.PlacedHere, map[string]string{volumehelper.AnnSelectedNode: "virtual"}
}

func volumeOf(owner string) func(*world) {
	return func(w *world) {
		w.ForeignRecord, w.Record, w.Volume.Labels[record.LabelOwner] = w.Record, nil, owner
		w.ForeignRecord.LowerClaim.UID = "theirs"
	}
}

func labelRemovedAbove(w *world) { w.ForeignRecord, w.Record, w.Volume.Labels = w.Record, nil, nil }

func marksRemovedBelow(w *world) {
	w.Unmarked, w.Lower = w.Lower.PersistentVolumeClaim, nil
	w.Unmarked.Labels, w.Unmarked.Annotations, w.Unmarked.Finalizers = nil, nil, nil
}

func retired(w *world) {
	labelRemovedAbove(w)
	w.Volume.Annotations[record.AnnRetiredBy], w.Volume.Finalizers = w.Owner, nil
	w.Lower, w.Disk = nil, nil
}

// offered offers claim "old", with a volume of 2Gi.
func offered(w *world) {
	other := served()
	claim, disk := other.Lower.PersistentVolumeClaim, other.Disk
	claim.ObjectMeta = metav1.ObjectMeta{Namespace: "ns", Name: "old", UID: "oc", Annotations: map[string]string{record.AnnOffer: "edge/ns/db"}}
	disk.Name, disk.UID, disk.Spec.ClaimRef, disk.Spec.Capacity, claim.Spec.VolumeName = "olddisk", "ov", record.IDOf(claim).Ref(), size("2Gi"), "olddisk"
	w.Offers = append(w.Offers, plan.Offer{Claim: claim, Disk: disk})
}

func offerRecorded(w *world) {
	offered(w)
	w.Lower, w.Unmarked, w.Disk = nil, w.Offers[0].Claim, w.Offers[0].Disk
	upperRecord(func(r *record.UpperVolume) {
		r.LowerClaim, r.LowerVolume = record.IDOf(w.Unmarked), record.DiskOf(w.Disk)
	})(w)
}

// stray adds a second lower claim for the volume, in the state that the edits give it.
func stray(changes ...func(*world)) func(*world) {
	return func(w *world) {
		other := served()
		other.Lower.Name, other.Lower.UID = "db-spare", "sc"
		other.Disk.Name, other.Lower.Spec.VolumeName, other.Disk.Spec.ClaimRef = "disk-sc", "disk-sc", other.Lower.ID().Ref()
		lowerRecord(func(*record.LowerClaim) {})(other)
		for _, change := range changes {
			change(other)
		}
		w.Strays = append(w.Strays, plan.Stray{LowerClaim: other.Lower, Disk: other.Disk})
	}
}

// projected makes the upper volume somebody's NFS volume, which has been projected down.
func projected(w *world) {
	nfs := corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nfs", Path: "/x"}}
	w.Record, w.Volume.ObjectMeta, w.Volume.Spec.PersistentVolumeSource = nil, metav1.ObjectMeta{Name: w.Name, UID: "uv"}, nfs
	w.Claim.Annotations = map[string]string{record.AnnProjectedTo: w.Owner}
	w.Disk.Name, w.Disk.Spec.PersistentVolumeSource, w.Disk.Spec.StorageClassName = record.ProjectedVolumeName(w.Owner, w.Name), nfs, ""
	w.Disk.Annotations[volumehelper.AnnDynamicallyProvisioned] = record.Provisioner
	w.Lower.Spec.VolumeName, w.Lower.Spec.StorageClassName, w.Lower.Finalizers = w.Disk.Name, new(""), nil
	noHolderYet(w)
	lowerRecord(func(r *record.LowerClaim) { r.Origin, r.Class = record.OriginProjected, nil })(w)
	lowerRetain(w)
	w.DiskRecord = &record.Disk{UpperVolume: w.Name, LowerClaim: w.Lower.ID(), Projected: true}
	diskRecord(func(*record.Disk) {})(w)
}

func notProjectedYet(w *world) { w.Lower, w.Disk, w.DiskRecord, w.ForPod = nil, nil, nil, true }

// takenBy has a syncer take a claim of an Immediate class now.
func takenBy(owner string) func(*world) {
	return func(w *world) {
		w.Claim.CreationTimestamp = metav1.NewTime(w.Now)
		if record.SetServer(w.Claim, owner, w.Now); owner != w.Owner {
			w.Placement = plan.PlacedElsewhere
		}
	}
}

func markedLost(w *world) {
	w.Volume.Annotations[record.AnnLost] = "its disk is gone"
}
