package record

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The keys and values that the syncer stores. docs/format.md says what each means.
const (
	KeyPrefix       = "tandem.internal/"
	LabelOwner      = KeyPrefix + "owner"
	AnnUpperVolume  = KeyPrefix + "upper-volume"
	AnnRecord       = KeyPrefix + "record"
	AnnLost         = KeyPrefix + "lost"
	AnnProjectedTo  = KeyPrefix + "projected-to"
	AnnRetiredBy    = KeyPrefix + "retired-by"
	VolumeFinalizer = KeyPrefix + "lower-claim"

	Provisioner   = KeyPrefix + "syncer"
	StandInDriver = "stand-in.tandem.internal"
)

// AnnTensileKube, with the value "true", is the only mark that tensile-kube leaves.
const AnnTensileKube = "global"

// OwnerOf returns the owner that has marked an object, or "".
func OwnerOf(obj metav1.Object) string { return obj.GetLabels()[LabelOwner] }
