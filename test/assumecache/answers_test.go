package assumecache_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/assumecache"
)

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func configMapCache(t *testing.T, namespace string) *assumecache.Cache[*corev1.ConfigMap] {
	factory := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(namespace))
	maps := must(assumecache.New[*corev1.ConfigMap](factory.Core().V1().ConfigMaps().Informer(), assumecache.Options{}))(t)
	t.Cleanup(maps.Close)
	start(t, factory)
	return maps
}

func TestDryRunsNeverShow(t *testing.T) {
	ctx, namespace := t.Context(), cluster.Namespace(t)
	client, maps := cluster.Client.CoreV1().ConfigMaps(namespace), configMapCache(t, namespace)
	key, dryRun := cache.NewObjectName(namespace, "a"), []string{metav1.DryRunAll}
	wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}

	wantRefusal(t, maps.RecordCreate(must(client.Create(ctx, wanted, metav1.CreateOptions{DryRun: dryRun}))(t)), "dry run")
	wantRefusal(t, maps.RecordUpdate(must(client.Patch(ctx, key.Name, types.ApplyPatchType,
		[]byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}`), metav1.PatchOptions{DryRun: dryRun, FieldManager: "test"}))(t)), "dry run")
	if got, err := maps.Get(key); !apierrors.IsNotFound(err) {
		t.Fatalf("got %v and error %v, want NotFound", got, err)
	}

	created := must(client.Create(ctx, wanted, metav1.CreateOptions{}))(t)
	check(t, maps.RecordCreate(created))
	changed := created.DeepCopy()
	changed.Data = map[string]string{"dry": "run"}
	answer := must(client.Update(ctx, changed, metav1.UpdateOptions{DryRun: dryRun}))(t)
	check(t, maps.RecordUpdate(answer))
	check(t, must(maps.Assume(changed))(t).Commit(answer))
	if got := must(maps.Get(key))(t); len(got.Data) > 0 {
		t.Fatalf("the dry run of an update shows: %v", got)
	}
}

func TestDeleteByNameHidesNeitherATerminatingObjectNorANamesake(t *testing.T) {
	ctx, namespace := t.Context(), cluster.Namespace(t)
	client, maps := cluster.Client.CoreV1().ConfigMaps(namespace), configMapCache(t, namespace)
	for name, finalizers := range map[string][]string{"terminating": {"example.com/hold"}, "namesake": nil} {
		wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: finalizers}}
		deleted := must(client.Create(ctx, wanted, metav1.CreateOptions{}))(t)
		check(t, client.Delete(ctx, name, metav1.DeleteOptions{}))
		if finalizers == nil {
			must(client.Create(ctx, wanted, metav1.CreateOptions{}))(t)
		}
		live := must(client.Get(ctx, name, metav1.GetOptions{}))(t)
		check(t, maps.RecordUpdate(live))
		drained(t, maps.Stats)

		stub := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		wantRefusal(t, maps.RecordDelete(stub.DeepCopy()), "no UID")
		stub.UID = deleted.UID
		if err := maps.RecordDelete(stub); finalizers == nil {
			wantRefusal(t, err, "no resource version")
		} else {
			check(t, err)
		}
		if got, err := maps.Get(cache.MetaObjectToName(live)); err != nil || got.ResourceVersion != live.ResourceVersion {
			t.Errorf("%s: got %v and error %v, want the server's copy", name, got, err)
		}
	}
}

func TestScaleAnswerDoesNotReplaceItsObject(t *testing.T) {
	ctx, namespace := t.Context(), cluster.Namespace(t)
	resource := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}
	full, partial := must(dynamic.NewForConfig(cluster.Config))(t), must(metadata.NewForConfig(cluster.Config))(t)
	set := &unstructured.Unstructured{}
	check(t, set.UnmarshalJSON([]byte(`{"apiVersion":"apps/v1","kind":"ReplicaSet","metadata":{"name":"a","labels":{"a":"b"}},"spec":{
		"selector":{"matchLabels":{"a":"b"}},"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"a","image":"a"}]}}}}`)))
	set = must(full.Resource(resource).Namespace(namespace).Create(ctx, set, metav1.CreateOptions{}))(t)

	// The informers are filled by hand and never run, so they lag for as long as the test lasts.
	fullInformer := dynamicinformer.NewFilteredDynamicInformer(full, resource, namespace, 0, cache.Indexers{}, nil).Informer()
	partialInformer := metadatainformer.NewFilteredMetadataInformer(partial, resource, namespace, 0, cache.Indexers{}, nil).Informer()
	sets := must(assumecache.New[*unstructured.Unstructured](fullInformer, assumecache.Options{}))(t)
	defer sets.Close()
	partialSets := must(assumecache.New[*metav1.PartialObjectMetadata](partialInformer, assumecache.Options{}))(t)
	defer partialSets.Close()

	scale := must(full.Resource(resource).Namespace(namespace).Patch(ctx, "a", types.MergePatchType, []byte(`{"spec":{"replicas":2}}`), metav1.PatchOptions{}, "scale"))(t)
	wantRefusal(t, sets.RecordUpdate(scale), "Scale")
	check(t, fullInformer.GetStore().Add(set))
	wantRefusal(t, sets.RecordUpdate(scale), "Scale")
	key := cache.MetaObjectToName(set)
	if got := must(sets.Get(key))(t); got.GetKind() != "ReplicaSet" {
		t.Errorf("got %v", got)
	}

	client := partial.Resource(resource).Namespace(namespace)
	check(t, partialInformer.GetStore().Add(must(client.Get(ctx, "a", metav1.GetOptions{}))(t)))
	wantRefusal(t, partialSets.RecordUpdate(must(client.Patch(ctx, "a", types.MergePatchType, []byte(`{"spec":{"replicas":3}}`), metav1.PatchOptions{}, "scale"))(t)), "subresource")
	if got := must(partialSets.Get(key))(t); got.Labels["a"] != "b" {
		t.Errorf("got %v", got)
	}
}
