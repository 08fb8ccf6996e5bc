package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer"
)

func (p *provider) reconcile(ctx context.Context, name cache.ObjectName) error {
	upper, err := p.upperPods.Pods(name.Namespace).Get(name.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	lower, stale := p.lowerPodsOf(name, upper)
	for _, pod := range stale {
		if err := deletePod(ctx, p.lower, pod, nil); err != nil {
			return err
		}
	}
	switch {
	case upper == nil:
		return nil
	case lower == nil && len(stale) > 0 && upper.DeletionTimestamp == nil:
		return nil // Two pods of one name must not share a disk. The earlier one's end wakes us.
	case lower == nil:
		return p.withoutLower(ctx, upper)
	}
	p.report(upper, mirrored(upper, lower))
	for _, event := range p.warnings.take(lower) {
		p.recorder.Eventf(upper, corev1.EventTypeWarning, event.Reason, "lower pod %s: %s", cache.MetaObjectToName(lower), event.Message)
	}
	if upper.DeletionTimestamp != nil {
		// Never zero, which would remove the lower pod while its containers may still write to the disk.
		return deletePod(ctx, p.lower, lower, ptr.To(max(1, ptr.Deref(upper.DeletionGracePeriodSeconds, 1))))
	}
	return p.update(ctx, upper, lower)
}

func (p *provider) withoutLower(ctx context.Context, upper *corev1.Pod) error {
	if upper.DeletionTimestamp == nil && upper.Status.Phase == corev1.PodPending && upper.Status.StartTime == nil {
		return p.start(ctx, upper)
	}
	if !finished(upper) {
		// Only a live read may say that the lower pod is gone. If it is not, its event wakes us.
		if exists, err := p.lowerExists(ctx, upper); exists || err != nil {
			return err
		}
		// A pod that has started is not run a second time. Its controller, if any, makes a new one.
		p.report(upper, failed(upper, "LowerPodGone", "The lower pod was deleted."))
		return nil
	}
	if upper.DeletionTimestamp != nil {
		// The final status is written. virtual-kubelet would sit out the rest of the grace period.
		return deletePod(ctx, p.upper, upper, ptr.To[int64](0))
	}
	return nil
}

// start creates the lower pod, or shows on the upper one why it cannot.
func (p *provider) start(ctx context.Context, upper *corev1.Pod) error {
	err := p.create(ctx, upper)
	if err == nil || ctx.Err() != nil {
		return err
	}
	permanent := errors.Is(err, syncer.ErrPermanent)
	status := *upper.Status.DeepCopy()
	status.Reason, status.Message = "Waiting", err.Error()
	if permanent {
		status.Reason = "Refused"
		// Any other pod stays Pending: its controller would only make one refused pod after another.
		if upper.Spec.RestartPolicy == corev1.RestartPolicyNever {
			status = failed(upper, status.Reason, status.Message)
		}
	}
	if status.Message != upper.Status.Message {
		p.recorder.Event(upper, corev1.EventTypeWarning, status.Reason, status.Message)
	}
	p.report(upper, status)
	if permanent {
		return nil
	}
	return err
}

func (p *provider) create(ctx context.Context, upper *corev1.Pod) error {
	if upper.Namespace == metav1.NamespaceSystem {
		return fmt.Errorf("%w: pods of kube-system stay in their own cluster", syncer.ErrPermanent)
	}
	// This is all that the provider does about storage.
	prepared, err := p.storage.PreparePod(ctx, upper)
	if err != nil {
		return err
	}
	lower := p.lowerPod(upper, prepared)
	_, err = p.lower.CoreV1().Pods(lower.Namespace).Create(ctx, lower, metav1.CreateOptions{})
	switch {
	case apierrors.IsAlreadyExists(err):
		if exists, err := p.lowerExists(ctx, upper); exists || err != nil {
			return err
		}
		return fmt.Errorf("lower pod %s already exists and was not made for this pod", cache.MetaObjectToName(lower))
	case apierrors.IsInvalid(err):
		return fmt.Errorf("%w: %w", syncer.ErrPermanent, err)
	}
	return err
}

func (p *provider) lowerExists(ctx context.Context, upper *corev1.Pod) (bool, error) {
	lower, err := p.lower.CoreV1().Pods(p.mapNamespace(upper.Namespace)).Get(ctx, p.lowerName(upper), metav1.GetOptions{})
	if err != nil {
		return false, ignoreNotFound(err)
	}
	return madeFor(lower, upper), nil
}

// update passes edits down. It compares with what was last sent, since admission may have changed the lower pod's images.
func (p *provider) update(ctx context.Context, upper, lower *corev1.Pod) error {
	spec := editableSpec(upper)
	if lower.Annotations[annotationSent] == spec {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%s}},"spec":%s}`, lower.UID, annotationSent, toJSON(spec), spec)
	_, err := p.lower.CoreV1().Pods(lower.Namespace).Patch(ctx, lower.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	return ignoreNotFound(err)
}

// report has virtual-kubelet write the status.
func (p *provider) report(upper *corev1.Pod, status corev1.PodStatus) {
	if !equality.Semantic.DeepEqual(upper.Status, status) {
		pod := upper.DeepCopy()
		pod.Status = status
		p.notify(pod)
	}
}

// deletePod deletes this very pod, never a later one of its name. A nil grace period is the pod's own.
func deletePod(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, grace *int64) error {
	if given := pod.DeletionGracePeriodSeconds; given != nil && (grace == nil || *grace >= *given) {
		return nil
	}
	err := client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: grace, Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if apierrors.IsConflict(err) {
		return nil
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
