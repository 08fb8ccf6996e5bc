package assumecache_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/assumecache"
)

// idleInformer never runs, and so lags behind every write.
func idleInformer(example runtime.Object) cache.SharedIndexInformer {
	return cache.NewSharedIndexInformer(&cache.ListWatch{}, example, 0, cache.Indexers{})
}

func TestWriteOutsideTheInformersScopeIsNotListed(t *testing.T) {
	ctx, namespace, cached := t.Context(), cluster.Namespace(t), labels.Set{"cached": "yes"}
	client := cluster.Client.CoreV1().ConfigMaps(namespace)
	factory := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(namespace),
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = cached.String() }))
	running := factory.Core().V1().ConfigMaps().Informer()
	start(t, factory)
	for name, informer := range map[string]cache.SharedIndexInformer{"prompt": running, "lagging": idleInformer(&corev1.ConfigMap{})} {
		maps := must(assumecache.New[*corev1.ConfigMap](informer, assumecache.Options{
			InScope: func(obj metav1.Object) bool { return cached.AsSelector().Matches(labels.Set(obj.GetLabels())) },
		}))(t)
		defer maps.Close()
		want := func(when string, count int) {
			t.Helper()
			list, byKey := must(maps.List())(t), 0
			if _, err := maps.Get(cache.NewObjectName(namespace, name)); !apierrors.IsNotFound(err) {
				byKey++
			}
			if len(list) != count || byKey != count {
				t.Errorf("%s informer, %s: List has %d and Get %d, want %d", name, when, len(list), byKey, count)
			}
		}
		obj := must(client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))(t)
		check(t, maps.RecordCreate(obj))
		want("created outside", 0)
		for _, next := range []labels.Set{cached, nil, cached, nil} {
			obj = obj.DeepCopy()
			obj.Labels = next
			obj = must(client.Update(ctx, obj, metav1.UpdateOptions{}))(t)
			check(t, maps.RecordUpdate(obj))
			want("labelled "+next.String(), len(next))
		}
		check(t, client.Delete(ctx, name, metav1.DeleteOptions{}))
		want("deleted by somebody else", 0)
	}
}

func TestDeletedPodShowsAsTheServerHasIt(t *testing.T) {
	ctx, client := t.Context(), cluster.Client.CoreV1().Pods(cluster.Namespace(t))
	typed := must(assumecache.New[*corev1.Pod](idleInformer(&corev1.Pod{}), assumecache.Options{}))(t)
	defer typed.Close()
	untyped := must(assumecache.New[*unstructured.Unstructured](idleInformer(&unstructured.Unstructured{}), assumecache.Options{}))(t)
	defer untyped.Close()
	for name, c := range map[string]struct {
		node  string
		grace int64
		phase corev1.PodPhase
		stays bool
	}{
		"running":     {"node", 60, corev1.PodRunning, true},
		"unscheduled": {"", 60, corev1.PodPending, false},
		"finished":    {"node", 60, corev1.PodSucceeded, false},
		"graceless":   {"node", 0, corev1.PodRunning, false},
	} {
		pod := must(client.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
			NodeName: c.node, TerminationGracePeriodSeconds: &c.grace, Containers: []corev1.Container{{Name: "main", Image: "none"}},
		}}, metav1.CreateOptions{}))(t)
		pod.Status.Phase = c.phase
		pod = must(client.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))(t)
		asMap := &unstructured.Unstructured{Object: must(runtime.DefaultUnstructuredConverter.ToUnstructured(pod))(t)}
		asMap.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))

		check(t, client.Delete(ctx, name, metav1.DeleteOptions{}))
		check(t, typed.RecordDelete(pod))
		check(t, untyped.RecordDelete(asMap))
		for where, read := range map[string]func() (metav1.Object, error){
			"on the server": func() (metav1.Object, error) { return client.Get(ctx, name, metav1.GetOptions{}) },
			"typed":         func() (metav1.Object, error) { return typed.Get(cache.MetaObjectToName(pod)) },
			"unstructured":  func() (metav1.Object, error) { return untyped.Get(cache.MetaObjectToName(pod)) },
		} {
			got, err := read()
			terminating := err == nil && got.GetDeletionTimestamp() != nil && *got.GetDeletionGracePeriodSeconds() == c.grace
			if c.stays && !terminating || !c.stays && !apierrors.IsNotFound(err) {
				t.Errorf("the %s pod, %s: got %v and %v", name, where, got, err)
			}
		}
	}
}
