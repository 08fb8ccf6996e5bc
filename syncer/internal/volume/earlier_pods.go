package volume

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// followEarlierPods fails while a lower pod whose upper pod has ended still has one of lower's claims. It marks lower, so
// that its own successors find it.
//
// A Deployment with the Recreate strategy, a StatefulSet and a Job all start a new pod once the old one has ended.
// virtual-kubelet can remove an upper pod while its lower pod still runs, and the two would then write to one disk.
// Pods that both exist upstairs may share a claim, as in one cluster.
func (c *Controller) followEarlierPods(ctx context.Context, upper, lower *corev1.Pod) error {
	if upper.UID == "" {
		return nil // It is not stored upstairs, so its successors would take it for deleted.
	}
	for _, volume := range lower.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		label := record.LabelUses(c.Owner, volume.PersistentVolumeClaim.ClaimName)
		if err := c.checkOtherUsers(ctx, upper, lower.Namespace, label); err != nil {
			return fmt.Errorf("volume %s: %w", volume.Name, err)
		}
		metav1.SetMetaDataLabel(&lower.ObjectMeta, label, string(upper.UID))
		metav1.SetMetaDataAnnotation(&lower.ObjectMeta, record.AnnUpperPod, cache.MetaObjectToName(upper).String())
	}
	return nil
}

// checkOtherUsers reads live. A watch could lack a lower pod that was just made, and would cost every host a cache of pods.
func (c *Controller) checkOtherUsers(ctx context.Context, upper *corev1.Pod, lowerNamespace, label string) error {
	ofOthers := metav1.ListOptions{LabelSelector: fmt.Sprintf("%[1]s,%[1]s!=%s", label, upper.UID)}
	others, err := cluster.List[*corev1.Pod](ctx, c.lower, ofOthers, c.lower.Client.CoreV1().Pods(lowerNamespace).List)
	if err != nil {
		return fmt.Errorf("cannot tell whether an earlier pod still has it: %w", err)
	}
	for name, other := range others {
		if hasEnded(other) {
			continue
		}
		madeFor, _ := cache.ParseObjectName(other.Annotations[record.AnnUpperPod]) // No pod has the empty name.
		named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", madeFor.Name).String()}
		found, err := cluster.List[*corev1.Pod](ctx, c.upper, named, c.upper.Client.CoreV1().Pods(upper.Namespace).List)
		if err != nil {
			return fmt.Errorf("cannot tell whether pod %s still exists: %w", madeFor, err)
		}
		if above := found[madeFor]; above == nil || string(above.UID) != other.Labels[label] || hasEnded(above) {
			return fmt.Errorf("lower pod %s still has it, though its upper pod %s has ended: wait for it to stop, or delete it", name, madeFor)
		}
	}
	return nil
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
