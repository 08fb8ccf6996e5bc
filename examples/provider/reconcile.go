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
	upper, lower, stale := p.podsOf(name)
	for _, pod := range stale {
		if err := deletePod(ctx, p.lower, pod, graceOf(pod)); err != nil {
			return err
		}
	}
	switch {
	case upper == nil:
		return nil
	case lower == nil && len(stale) > 0 && upper.DeletionTimestamp == nil:
		return nil // An earlier pod's lower pod has the name. Its end wakes us.
	case lower == nil:
		return p.withoutLower(ctx, upper)
	}
	for _, event := range p.warnings.take(lower) {
		p.recorder.Eventf(upper, corev1.EventTypeWarning, event.Reason, "lower pod %s: %s", cache.MetaObjectToName(lower), event.Message)
	}
	if err := p.report(ctx, upper, mirrored(upper, lower)); err != nil {
		return err
	}
	switch {
	case upper.DeletionTimestamp != nil:
		return deletePod(ctx, p.lower, lower, graceOf(upper))
	case lower.DeletionTimestamp != nil && hasCondition(lower.Status, corev1.DisruptionTarget):
		// An eviction or a preemption deletes the pod, as in one cluster, so that its controller can replace it at once.
		return deletePod(ctx, p.upper, upper, graceOf(lower))
	}
	return p.update(ctx, upper, lower)
}

func (p *provider) withoutLower(ctx context.Context, upper *corev1.Pod) error {
	if upper.DeletionTimestamp == nil {
		if upper.Status.Phase == corev1.PodPending && upper.Status.StartTime == nil {
			return p.start(ctx, upper)
		}
		if finished(upper) {
			return nil
		}
	}
	// Only a live read may say that the lower pod is gone. If it is not, its event wakes us.
	if exists, err := p.lowerExists(ctx, upper); exists || err != nil {
		return err
	}
	if !finished(upper) {
		// A pod that has started is not run a second time. Its controller, if any, makes a new one.
		return p.report(ctx, upper, lost(upper))
	}
	// Nothing else removes the upper pod, so whatever waits for its end waits for that of the lower pod.
	return deletePod(ctx, p.upper, upper, 0)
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
	if err := p.report(ctx, upper, status); err != nil {
		return err
	}
	if status.Message != upper.Status.Message {
		p.recorder.Event(upper, corev1.EventTypeWarning, status.Reason, status.Message)
	}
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
	if err := p.copyNeeds(ctx, upper); err != nil {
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

// report writes an upper pod's status, unless that is final.
func (p *provider) report(ctx context.Context, upper *corev1.Pod, status corev1.PodStatus) error {
	if finished(upper) || equality.Semantic.DeepEqual(upper.Status, status) {
		return nil
	}
	pod := upper.DeepCopy()
	pod.Status = status
	_, err := p.upper.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return ignoreNotFound(err)
}

// graceOf returns the seconds that a pod has to stop. It is never zero, which would remove a pod whose containers may
// still write to the disk.
func graceOf(pod *corev1.Pod) int64 {
	own := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return max(1, ptr.Deref(pod.DeletionGracePeriodSeconds, own))
}

// deletePod deletes this very pod, never a later one of its name.
func deletePod(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, grace int64) error {
	if given := pod.DeletionGracePeriodSeconds; given != nil && grace >= *given {
		return nil
	}
	err := client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: &grace, Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if apierrors.IsConflict(err) {
		return nil
	}
	return ignoreNotFound(err)
}
