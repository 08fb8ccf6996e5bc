package volume

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// maxWaitingWarnings bounds the warnings that wait for one volume's reconcile.
const maxWaitingWarnings = 32

// warning is a Warning Event of the lower cluster on its way up. id is the same for each repeat of one.
type warning struct{ id, reason, message string }

// watchWarnings follows the lower cluster's Warning Events on claims. This informer is the syncer's own, because the
// host's would hold every Event of the cluster. Nothing waits for it, and no decision about data rests on it.
func (c *Controller) watchWarnings(ctx context.Context) {
	informer := coreinformers.NewTypedFilteredEventInformer(c.lower.Client, c.lower.Namespace, 0, nil, func(o *metav1.ListOptions) {
		o.FieldSelector = fields.AndSelectors(
			fields.OneTermEqualSelector("involvedObject.kind", "PersistentVolumeClaim"),
			fields.OneTermEqualSelector("type", corev1.EventTypeWarning)).String()
	})
	if _, err := informer.AddTypedEventHandler(cache.TypedResourceEventHandlerDetailedFuncs[*corev1.Event]{
		AddFunc: func(event *corev1.Event, beforeStart bool) { c.lowerWarned(ctx, event, beforeStart) },
		UpdateFunc: func(old, event *corev1.Event) {
			// A relist delivers every Event again. client-go's fake sets no versions, and does not relist.
			if event.ResourceVersion == "" || event.ResourceVersion != old.ResourceVersion {
				c.lowerWarned(ctx, event, false)
			}
		},
	}); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot follow the lower cluster's Events")
		return
	}
	informer.RunWithContext(ctx)
}

// lowerWarned passes on a warning. Of those from before the start, it passes only the ones that may still hold.
func (c *Controller) lowerWarned(ctx context.Context, event *corev1.Event, beforeStart bool) {
	about := &event.InvolvedObject
	claim := c.lower.Claims.GetAfterWrite(ctx, record.NameIn(about))
	name := c.VolumeOf(claim)
	if name == "" || event.Type != corev1.EventTypeWarning || about.Kind != "PersistentVolumeClaim" || !record.IDOf(claim).Is(about) {
		return
	}
	// While we bind a kept disk again, the binder complains that it still names the old claim.
	if event.Reason == "FailedBinding" && claim.Spec.VolumeName != "" {
		return
	}
	// Kubernetes 1.30 gives this warning for every resize of a CSI volume, and later versions make it a Normal Event.
	// The other is our own.
	if event.Reason == "ExternalExpanding" || event.Reason == plan.ReasonOfferRefused {
		return
	}
	unbound := claim.Spec.VolumeName == ""
	if beforeStart && !unbound {
		return // A resize that is still failing shows in the conditions.
	}
	x := warning{record.Digest(event.Name, event.Message), event.Reason,
		fmt.Sprintf("lower claim %s: %s", record.NameIn(about), event.Message)}
	c.tracks.Enqueue(name, true, func(tr *track) {
		if event.Reason == "ProvisioningFailed" {
			tr.Failing = unbound && !meansNotYet(event.Message)
		}
		if waiting := ptr.Deref(tr.warnings, nil); len(waiting) < maxWaitingWarnings {
			tr.warnings = new(append(waiting, x))
		}
	})
}

// meansNotYet recognizes the waits that csi-provisioner reports as failures. Handing such a claim back would start it
// again for ever.
func meansNotYet(message string) bool {
	return slices.ContainsFunc([]string{
		// The operation may go on, as a long clone or restore does.
		"code = DeadlineExceeded", "code = Aborted", "code = Unavailable", "code = Canceled", context.DeadlineExceeded.Error(),
		// The snapshot or claim to be copied is still being made.
		"is not Ready", "not bound", "must have a status of Bound", "snapshot handle", "volume name is empty in source",
	}, func(sign string) bool { return strings.Contains(message, sign) })
}
