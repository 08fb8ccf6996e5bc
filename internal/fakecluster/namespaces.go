package fakecluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// systemNamespaces exist from the start, and cannot be deleted.
var systemNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}

func (c *Cluster) namespace(name string) *corev1.Namespace {
	return stored[*corev1.Namespace](c.namespaces, cache.ObjectName{Name: name})
}

func initializeNamespace(namespace *corev1.Namespace) {
	namespace.Status = corev1.NamespaceStatus{Phase: corev1.NamespaceActive}
	if !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) {
		namespace.Spec.Finalizers = append(namespace.Spec.Finalizers, corev1.FinalizerKubernetes)
	}
}

func terminatingCause(namespace string) metav1.StatusCause {
	return metav1.StatusCause{
		Type:    corev1.NamespaceTerminatingCause,
		Message: "namespace " + namespace + " is being terminated",
		Field:   "metadata.namespace",
	}
}

func (c *Cluster) deleteNamespace(namespace *corev1.Namespace) bool {
	if namespace.DeletionTimestamp == nil || !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) {
		return false
	}
	c.mu.RLock()
	occupied := slices.DeleteFunc(slices.Clone(c.tables), func(t *table) bool { return len(t.objects[namespace.Name]) == 0 })
	c.mu.RUnlock()

	if len(occupied) == 0 {
		delete(c.index.swept, namespace.UID)
		return edit(c, NamespaceDeleter, c.namespaces, namespace, func(namespace *corev1.Namespace) {
			namespace.Spec.Finalizers = slices.DeleteFunc(namespace.Spec.Finalizers,
				func(name corev1.FinalizerName) bool { return name == corev1.FinalizerKubernetes })
		})
	}
	// Nothing new can enter the namespace, so one sweep is enough.
	if c.index.swept[namespace.UID] {
		return false
	}
	if c.index.swept == nil {
		c.index.swept = map[types.UID]bool{}
	}
	c.index.swept[namespace.UID] = true
	for _, t := range occupied {
		entries := t.selected(filter{namespace: namespace.Name})
		sortByKey(entries)
		for _, e := range entries {
			c.terminate(NamespaceDeleter.writer(), t, e.obj, nil)
		}
	}
	return true
}
