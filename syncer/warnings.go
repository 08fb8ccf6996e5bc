package syncer

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// watchWarnings follows the lower cluster's Warning Events on claims. This informer is the syncer's own, because the
// host's would hold every Event of the cluster. Nothing waits for it, and no decision about data rests on it.
func (s *Syncer) watchWarnings(ctx context.Context) {
	informer := coreinformers.NewTypedFilteredEventInformer(s.lower.Client, s.lower.Namespace, 0, nil, func(o *metav1.ListOptions) {
		o.FieldSelector = fields.AndSelectors(
			fields.OneTermEqualSelector("involvedObject.kind", "PersistentVolumeClaim"),
			fields.OneTermEqualSelector("type", corev1.EventTypeWarning)).String()
	})
	if _, err := informer.AddTypedEventHandler(cache.TypedResourceEventHandlerDetailedFuncs[*corev1.Event]{
		AddFunc:    s.lowerWarned,
		UpdateFunc: func(_, event *corev1.Event) { s.lowerWarned(event, false) },
	}); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot follow the lower cluster's Events")
		return
	}
	informer.RunWithContext(ctx)
}

// lowerWarned passes on a warning. Of those from before the start, it passes only the ones that may still hold.
func (s *Syncer) lowerWarned(event *corev1.Event, old bool) {
	about := &event.InvolvedObject
	claim := s.lowerClaims.get(cache.NewObjectName(about.Namespace, about.Name))
	name := s.upperVolumeOf(claim)
	if name == "" || event.Type != corev1.EventTypeWarning || about.Kind != "PersistentVolumeClaim" || !idOf(claim).is(about) {
		return
	}
	// While we bind a kept disk again, the binder complains that it still names the old claim.
	if event.Reason == "FailedBinding" && claim.Spec.VolumeName != "" {
		return
	}
	unbound := claim.Spec.VolumeName == ""
	if old && !unbound {
		return // A resize that is still failing shows in the conditions.
	}
	x := warning{
		notice: notice{corev1.EventTypeWarning, event.Reason, "lower claim " + idOf(claim).name().String() + ": " + event.Message},
		id:     digest(event.Name, event.Message),
	}
	s.tracker.enqueue(name, true, func(tr *track) {
		tr.failing = unbound && !stillInProgress(event.Message)
		if r := tr.reporting(); len(r.pending) < maxReports {
			r.pending = append(r.pending, x)
		}
	})
}

// stillInProgress recognizes the CSI errors after which an operation may go on, as a long clone or restore does.
// Handing such a claim back would start it again for ever.
func stillInProgress(message string) bool {
	return slices.ContainsFunc([]string{
		"code = DeadlineExceeded", "code = Aborted", "code = Unavailable", "code = Canceled", context.DeadlineExceeded.Error(),
	}, func(sign string) bool { return strings.Contains(message, sign) })
}
