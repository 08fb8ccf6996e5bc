package record

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The keys and values that the syncer stores. docs/format.md says what each means.
const (
	KeyPrefix = "tandem.internal/"

	// On lower claims and upper volumes.
	LabelOwner = KeyPrefix + "owner"
	AnnRecord  = KeyPrefix + "record"

	// On lower claims.
	AnnUpperVolume = KeyPrefix + "upper-volume"
	ClaimFinalizer = KeyPrefix + "holder"
	AnnOffer       = KeyPrefix + "offer" // Set by a person.

	// On upper volumes.
	AnnLost         = KeyPrefix + "lost"
	AnnRetiredBy    = KeyPrefix + "retired-by"
	VolumeFinalizer = KeyPrefix + "lower-claim"

	// On lower volumes. In a chain of clusters such a volume is an upper volume too, so the keys are others.
	LabelDiskOwner = KeyPrefix + "disk-owner"
	AnnDiskRecord  = KeyPrefix + "disk-record"

	// On upper claims.
	AnnProjectedTo = KeyPrefix + "projected-to"
	AnnServedBy    = KeyPrefix + "served-by"

	// On upper snapshot contents, beside LabelOwner, AnnRecord and AnnRetiredBy.
	ContentFinalizer = KeyPrefix + "lower-snapshot"

	// On lower snapshots and aliases, beside LabelOwner on the snapshots.
	AnnUpperContent = KeyPrefix + "upper-content"

	// On lower snapshot contents, beside LabelDiskOwner and AnnDiskRecord.
	// They are labels because the stock snapshot programs replace all annotations with those in their caches.
	LabelFormerPolicy = KeyPrefix + "former-policy"
	LabelRecordDigest = KeyPrefix + "record-digest"

	// On placeholder pods. One that stands for no upper pod has AnnUpperVolume in place of AnnUpperPod.
	LabelPlaceholder = KeyPrefix + "placeholder"
	AnnUpperPod      = KeyPrefix + "upper-pod"
	AnnUpperCluster  = KeyPrefix + "upper-cluster"

	Provisioner   = KeyPrefix + "syncer"
	StandInDriver = "stand-in.tandem.internal"
)

// AnnTensileKube is the only mark that tensile-kube leaves. Its value is "true".
const AnnTensileKube = "global"

// LabelVeleroRestore is on each object that Velero has restored.
const LabelVeleroRestore = "velero.io/restore-name"

// ForSyncers reports whether a class with this provisioner is one that syncers serve.
func ForSyncers(provisioner string) bool {
	return provisioner == StandInDriver || provisioner == Provisioner
}

// OwnerOf returns the owner that has marked a lower claim or an upper volume, or "".
func OwnerOf[T interface {
	*pvc | *pv
	metav1.Object
}](obj T) string {
	if volume, isVolume := metav1.Object(obj).(*pv); isVolume && HasOldDiskMarks(volume) {
		return ""
	}
	return obj.GetLabels()[LabelOwner]
}

// DiskOwnerOf returns the owner that has marked a lower volume, or "".
func DiskOwnerOf(volume *pv) string {
	if HasOldDiskMarks(volume) {
		return volume.Labels[LabelOwner]
	}
	return volume.Labels[LabelDiskOwner]
}

// OwnedBy reports whether the owner that was found on an object is the wanted one. The empty owner stands for any.
func OwnedBy(found, wanted string) bool { return found != "" && (wanted == "" || found == wanted) }

// HasOldDiskMarks reports whether a volume was marked as a lower volume in format version 1, which used an upper
// volume's keys for that. Only AnnUpperVolume tells the two roles apart.
func HasOldDiskMarks(volume *pv) bool { return volume.Annotations[AnnUpperVolume] != "" }
