package assumecache_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/tandem/tandem/assumecache"
	"github.com/tandem/tandem/test/harness"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, func(ctx context.Context) (teardown func(), err error) {
		cluster, err = harness.Start(ctx, harness.Options{NoControllerManager: true, NoScheduler: true})
		return cluster.Stop, err
	})
}

// must is used as must(call())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, factory informers.SharedInformerFactory) {
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(t.Context().Done())
}

func drained(t *testing.T, stats func() assumecache.Stats) {
	t.Helper()
	harness.Eventually(t, "the informer confirms every write", func() error {
		if s := stats(); s.Assumed+s.Recorded > 0 || s.Expired > 0 {
			return fmt.Errorf("%+v", s)
		}
		return nil
	})
}

func TestWorkersGiveNoVolumeTwiceAndNoWriteConflicts(t *testing.T) {
	const workers, count = 8, 200
	ctx, namespace := t.Context(), cluster.Namespace(t)
	class := namespace
	volumeClient, claimClient := cluster.Client.CoreV1().PersistentVolumes(), cluster.Client.CoreV1().PersistentVolumeClaims(namespace)
	factory := informers.NewSharedInformerFactory(cluster.Client, 0)
	volumes := must(assumecache.NewVolumes(factory.Core().V1().PersistentVolumes().Informer(), assumecache.Options{}))(t)
	defer volumes.Close()
	claims := must(assumecache.NewClaims(factory.Core().V1().PersistentVolumeClaims().Informer(), assumecache.Options{}))(t)
	defer claims.Close()
	start(t, factory)

	inParallel := func(work func(name string) error) {
		var next atomic.Int32
		var group sync.WaitGroup
		for range workers {
			group.Go(func() {
				for i := next.Add(1); i <= count; i = next.Add(1) {
					if err := work(fmt.Sprintf("%s-%d", namespace, i)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
	}
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	inParallel(func(name string) error {
		pv, err := volumeClient.Create(ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class, Capacity: size, AccessModes: modes,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "example.com", VolumeHandle: name}},
		}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		if err := volumes.RecordCreate(pv); err != nil {
			return err
		}
		claim, err := claimClient.Create(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
		}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		return claims.RecordCreate(claim)
	})

	// Nothing waits for the informers from here on, and any error from the server fails the test.
	var writes atomic.Int32
	writeVolume := func(ctx context.Context, pv *corev1.PersistentVolume) (*corev1.PersistentVolume, error) {
		writes.Add(1)
		answer, err := volumeClient.Update(ctx, pv, metav1.UpdateOptions{})
		if err != nil {
			t.Errorf("write %s: %v", pv.Name, err)
		}
		return answer, err
	}
	writeClaim := func(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
		return claimClient.Update(ctx, claim, metav1.UpdateOptions{})
	}
	inParallel(func(name string) error {
		claim, err := claims.Get(cache.NewObjectName(namespace, name))
		if err != nil {
			return err
		}
		candidates, err := volumes.ByClass(class)
		if err != nil {
			return err
		}
		for _, pv := range candidates {
			if pv.Spec.ClaimRef != nil {
				continue
			}
			pv, claim = pv.DeepCopy(), claim.DeepCopy()
			pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: namespace, Name: name, UID: claim.UID}
			if _, err := volumes.Write(ctx, writeVolume, pv); apierrors.IsConflict(err) {
				continue
			} else if err != nil {
				return err
			}
			claim.Spec.VolumeName = pv.Name
			_, err = claims.Write(ctx, writeClaim, claim)
			return err
		}
		return fmt.Errorf("none of %d volumes is free for %s", len(candidates), name)
	})

	if writes.Load() != count {
		t.Errorf("%d writes to volumes, want %d", writes.Load(), count)
	}
	claimOf := map[string]string{}
	for _, pv := range must(volumeClient.List(ctx, metav1.ListOptions{}))(t).Items {
		if pv.Spec.ClaimRef != nil {
			claimOf[pv.Name] = pv.Spec.ClaimRef.Name
		}
	}
	for _, claim := range must(claimClient.List(ctx, metav1.ListOptions{}))(t).Items {
		if got := claimOf[claim.Spec.VolumeName]; got != claim.Name {
			t.Errorf("%s has volume %q, which is reserved for %q", claim.Name, claim.Spec.VolumeName, got)
		}
	}
	drained(t, volumes.Stats)
	drained(t, claims.Stats)
}

func TestDeletesAndFinalizersShowAtOnce(t *testing.T) {
	ctx, namespace := t.Context(), cluster.Namespace(t)
	client := cluster.Client.CoreV1().ConfigMaps(namespace)
	factory := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(namespace))
	maps := must(assumecache.New[*corev1.ConfigMap](factory.Core().V1().ConfigMaps().Informer(), assumecache.Options{}))(t)
	defer maps.Close()
	start(t, factory)

	key := cache.NewObjectName(namespace, "reused")
	for round := range 20 {
		fresh := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}
		if round%2 == 0 {
			fresh.Finalizers = []string{"example.com/hold"}
		}
		created := must(client.Create(ctx, fresh, metav1.CreateOptions{}))(t)
		check(t, maps.RecordCreate(created))
		if got := must(maps.Get(key))(t); got.UID != created.UID {
			t.Fatalf("round %d: got UID %s, want %s", round, got.UID, created.UID)
		}
		check(t, client.Delete(ctx, key.Name, metav1.DeleteOptions{}))
		check(t, maps.RecordDelete(created))
		if len(created.Finalizers) > 0 {
			if must(maps.Get(key))(t).DeletionTimestamp == nil {
				t.Fatalf("round %d: the object is not terminating", round)
			}
			live := must(client.Get(ctx, key.Name, metav1.GetOptions{}))(t)
			live.Finalizers = nil
			check(t, maps.RecordUpdate(must(client.Update(ctx, live, metav1.UpdateOptions{}))(t)))
		}
		check(t, maps.RecordCreate(created))
		if got, err := maps.Get(key); !apierrors.IsNotFound(err) {
			t.Fatalf("round %d: got %v and error %v, want NotFound", round, got, err)
		}
	}
	drained(t, maps.Stats)
}

func TestWriteOutsideTheSelectorEndsWhenTheStorePassesIt(t *testing.T) {
	ctx, namespace := t.Context(), cluster.Namespace(t)
	client := cluster.Client.CoreV1().ConfigMaps(namespace)
	factory := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(namespace),
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = "metadata.name=inside" }))
	maps := must(assumecache.New[*corev1.ConfigMap](factory.Core().V1().ConfigMaps().Informer(), assumecache.Options{}))(t)
	defer maps.Close()
	start(t, factory)

	for _, name := range []string{"outside", "inside"} {
		check(t, maps.RecordCreate(must(client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))(t)))
	}
	drained(t, maps.Stats)
	if list := must(maps.List())(t); len(list) != 1 || list[0].Name != "inside" {
		t.Fatalf("got %v", list)
	}
}

func TestControllerRuntimesInformers(t *testing.T) {
	ctx, namespace := t.Context(), cluster.Namespace(t)
	open := func(options ctrlcache.Options) (*assumecache.Cache[*corev1.ConfigMap], error) {
		source := must(ctrlcache.New(cluster.Config, options))(t)
		informer := must(source.GetInformer(ctx, &corev1.ConfigMap{}))(t)
		var running sync.WaitGroup
		running.Go(func() {
			if err := source.Start(ctx); err != nil {
				t.Error(err)
			}
		})
		t.Cleanup(running.Wait)
		source.WaitForCacheSync(ctx)
		return assumecache.New[*corev1.ConfigMap](informer, assumecache.Options{})
	}
	maps := must(open(ctrlcache.Options{}))(t)
	defer maps.Close()
	created := must(cluster.Client.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{}))(t)
	check(t, maps.RecordCreate(created))
	must(maps.Get(cache.MetaObjectToName(created)))(t)
	drained(t, maps.Stats)
	must(maps.Observed(cache.MetaObjectToName(created)))(t)

	for _, namespaces := range []map[string]ctrlcache.Config{{namespace: {}}, {namespace: {}, "default": {}}} {
		if _, err := open(ctrlcache.Options{DefaultNamespaces: namespaces}); err == nil || !strings.Contains(err.Error(), "no GetIndexer") {
			t.Errorf("%d namespaces: got error %v, want one that names the cause", len(namespaces), err)
		}
	}
}

// No controller manager runs, so the namespace stays terminating. Metadata alone does not show what holds it.
func TestTerminatingNamespaceStaysVisible(t *testing.T) {
	ctx, name := t.Context(), cluster.Namespace(t)
	client := must(metadata.NewForConfig(cluster.Config))(t)
	resource := corev1.SchemeGroupVersion.WithResource("namespaces")
	factory := metadatainformer.NewSharedInformerFactory(client, 0)
	namespaces := must(assumecache.New[*metav1.PartialObjectMetadata](factory.ForResource(resource).Informer(), assumecache.Options{}))(t)
	defer namespaces.Close()
	factory.Start(ctx.Done())
	t.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(ctx.Done())

	check(t, client.Resource(resource).Delete(ctx, name, metav1.DeleteOptions{}))
	answer := must(client.Resource(resource).Patch(ctx, name, types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{}))(t)
	check(t, namespaces.RecordUpdate(answer))
	drained(t, namespaces.Stats)
	if got := must(namespaces.Get(cache.ObjectName{Name: name}))(t); got.DeletionTimestamp == nil || got.Labels["a"] != "b" {
		t.Fatalf("got %v", got)
	}
}
