package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

type storageCapacity = storagev1.CSIStorageCapacity

// room is in bytes. The zero value is none.
type room struct{ largest, total int64 }

// ample stands for a class whose room the lower scheduler does not check. It is 1 EiB, which the scheduler can add up a few times.
const ample = 1 << 60

// roomBelow adds up what a lower driver reports for one class.
func roomBelow(reports []*storageCapacity) (r room) {
	bySegment := map[string]int64{} // For a while after a provisioner is replaced, a segment has two reports.
	for _, report := range reports {
		if report.NodeTopology == nil {
			continue // No node can reach it.
		}
		one, segment := roomOf(report), metav1.FormatLabelSelector(report.NodeTopology)
		r.largest, bySegment[segment] = max(r.largest, one.largest), max(bySegment[segment], one.total)
	}
	for _, total := range bySegment {
		r.total = min(r.total+total, ample)
	}
	return r
}

func reachable(report *storageCapacity, nodes []*corev1.Node) bool {
	selector, err := metav1.LabelSelectorAsSelector(report.NodeTopology)
	return err == nil && slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return selector.Matches(labels.Set(node.Labels)) })
}

// roomOf takes maximumVolumeSize for the largest volume even if that is more than the capacity, as the scheduler does.
func roomOf(report *storageCapacity) room {
	bytes := func(first, second *resource.Quantity) int64 {
		size := cmp.Or(first, second, &resource.Quantity{})
		if size.CmpInt64(ample) > 0 {
			return ample
		}
		return max(size.Value(), 0)
	}
	return room{bytes(report.MaximumVolumeSize, report.Capacity), bytes(report.Capacity, report.MaximumVolumeSize)}
}

// outdates reports whether the difference from what is shown is worth a write. Showing too little would keep a claim
// away for good. Showing a little too much costs a refusal at worst.
func (r room) outdates(shown room) bool {
	far := func(a, b int64) bool { return max(a-b, b-a) > max(a, b)/10 }
	return r.largest > shown.largest || far(r.largest, shown.largest) || far(r.total, shown.total)
}
