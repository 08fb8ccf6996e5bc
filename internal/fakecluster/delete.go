package fakecluster

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

func (c *Cluster) delete(w writer, t *table, key cache.ObjectName, opts metav1.DeleteOptions) error {
	old := t.entry(key).object()
	if old == nil {
		return t.notFound(key)
	}
	if t == c.namespaces && slices.Contains(systemNamespaces, key.Name) {
		return apierrors.NewForbidden(t.resource.GroupResource(), key.Name, errors.New("this namespace may not be deleted"))
	}
	if p := opts.Preconditions; p != nil {
		if p.UID != nil && *p.UID != old.GetUID() {
			return t.failedPrecondition(key, "UID", string(*p.UID), string(old.GetUID()))
		}
		if p.ResourceVersion != nil && *p.ResourceVersion != old.GetResourceVersion() {
			return t.failedPrecondition(key, "version", *p.ResourceVersion, old.GetResourceVersion())
		}
	}
	c.terminate(w, t, old, opts.GracePeriodSeconds)
	return nil
}

func (c *Cluster) deleteAll(w writer, t *table, f filter, opts metav1.DeleteOptions) error {
	entries := t.selected(f)
	sortByKey(entries)
	for _, e := range entries {
		if err := c.delete(w, t, keyOf(e.obj), opts); err != nil {
			return err
		}
	}
	return nil
}

// terminate removes the object, or marks it if something holds it.
func (c *Cluster) terminate(w writer, t *table, old Object, askedGrace *int64) {
	grace := gracePeriod(old, askedGrace)
	if old.GetDeletionTimestamp() != nil && grace >= ptr.Deref(old.GetDeletionGracePeriodSeconds(), 0) {
		return
	}
	obj := deepCopy(old)
	obj.SetDeletionTimestamp(&metav1.Time{Time: now().Add(time.Duration(grace) * time.Second)})
	obj.SetDeletionGracePeriodSeconds(&grace)
	if namespace, ok := obj.(*corev1.Namespace); ok {
		namespace.Status.Phase = corev1.NamespaceTerminating
	}
	c.save(w, t, obj)
}

// gracePeriod is zero but for a pod that a kubelet would have to stop.
func gracePeriod(obj Object, asked *int64) int64 {
	pod, ok := obj.(*corev1.Pod)
	if !ok || pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return 0
	}
	return ptr.Deref(asked, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
}

// held reports whether a terminating object has to stay.
func held(obj Object) bool {
	if namespace, ok := obj.(*corev1.Namespace); ok && len(namespace.Spec.Finalizers) > 0 {
		return true
	}
	return len(obj.GetFinalizers()) > 0 || ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0) > 0
}
