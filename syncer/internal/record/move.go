package record

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The keys that a syncer and package move share. docs/format.md says what each means.
const (
	// AnnMoving is on an upper claim whose data is being copied. No pod is given its disk.
	AnnMoving = KeyPrefix + "moving"
	// AnnServes is on a syncer's upper Lease, and holds a Serves.
	AnnServes = KeyPrefix + "serves"
)

// Serves is the part of a syncer's options that a move to its lower cluster needs.
type Serves struct {
	Nodes        []string          `json:"nodes,omitempty"`
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	Classes      map[string]string `json:"classes"`
}

// Mark stores it on a Lease.
func (s Serves) Mark(meta *metav1.ObjectMeta) {
	text, _ := json.Marshal(s) // Strings always marshal.
	metav1.SetMetaDataAnnotation(meta, AnnServes, string(text))
}

// LeaseName is the name of a syncer's Lease in kube-public. side is "upper" or "lower".
func LeaseName(side, owner string, upperCluster types.UID) string {
	return "tandem-" + side + "-" + Digest(owner, string(upperCluster))
}
