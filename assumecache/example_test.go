package assumecache_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/assumecache"
)

// A host's unit test needs nothing but client-go's fake clientset.
func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	client := fake.NewClientset()
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	defer cancel()

	maps, err := assumecache.New[*corev1.ConfigMap](factory.Core().V1().ConfigMaps().Informer(), assumecache.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer maps.Close()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	// The code under test: without the cache, a second call could miss the first one's create and send another.
	ensure := func(key cache.ObjectName) error {
		if _, err := maps.Get(key); !apierrors.IsNotFound(err) {
			return err
		}
		fmt.Println("creating", key)
		created, err := client.CoreV1().ConfigMaps(key.Namespace).Create(ctx,
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		return maps.RecordCreate(created)
	}
	key := cache.NewObjectName("shop", "settings")
	fmt.Println(ensure(key), ensure(key))
	// Output:
	// creating shop/settings
	// <nil> <nil>
}

func ExampleCache_Assume() {
	ctx, cancel := context.WithCancel(context.Background())
	client := fake.NewClientset(&corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"},
		Spec:       corev1.PersistentVolumeSpec{StorageClassName: "gold"},
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	defer cancel()

	volumes, err := assumecache.NewVolumes(factory.Core().V1().PersistentVolumes().Informer(), assumecache.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer volumes.Close()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	disk, err := volumes.Get(cache.ObjectName{Name: "disk"})
	if err != nil {
		log.Panic(err)
	}
	mine, yours := disk.DeepCopy(), disk.DeepCopy()
	mine.Spec.ClaimRef = &corev1.ObjectReference{Name: "mine"}
	yours.Spec.ClaimRef = &corev1.ObjectReference{Name: "yours"}

	assumption, err := volumes.Assume(mine)
	fmt.Println("mine:", err)
	_, err = volumes.Assume(yours)
	fmt.Println("yours:", apierrors.ReasonForError(err))

	assumption.Restore()
	_, err = volumes.Assume(yours)
	fmt.Println("yours, after the restore:", err)
	// Output:
	// mine: <nil>
	// yours: Conflict
	// yours, after the restore: <nil>
}

// Two pods share a claim. The first one's failure does not take the claim from the second.
func ExampleCache_AssumeAgain() {
	ctx, cancel := context.WithCancel(context.Background())
	client := fake.NewClientset(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data"}})
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	defer cancel()

	claims, err := assumecache.NewClaims(factory.Core().V1().PersistentVolumeClaims().Informer(), assumecache.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer claims.Close()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	const selectedNode = "volume.kubernetes.io/selected-node"
	get := func() *corev1.PersistentVolumeClaim {
		claim, err := claims.Get(cache.NewObjectName("shop", "data"))
		if err != nil {
			log.Panic(err)
		}
		return claim
	}
	place := func() *assumecache.Assumption[*corev1.PersistentVolumeClaim] {
		claim := get().DeepCopy()
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, selectedNode, "node-1")
		assumption, err := claims.AssumeAgain(claim)
		if err != nil {
			log.Panic(err)
		}
		return assumption
	}

	first, second := place(), place()
	first.Restore()
	fmt.Printf("one restored: %q\n", get().Annotations[selectedNode])
	second.Restore()
	fmt.Printf("both restored: %q\n", get().Annotations[selectedNode])
	// Output:
	// one restored: "node-1"
	// both restored: ""
}

func ExampleCache_Write() {
	ctx, cancel := context.WithCancel(context.Background())
	client := fake.NewClientset(&corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"},
		Spec:       corev1.PersistentVolumeSpec{StorageClassName: "gold"},
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	defer cancel()

	volumes, err := assumecache.NewVolumes(factory.Core().V1().PersistentVolumes().Informer(), assumecache.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer volumes.Close()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	gold, err := volumes.ByClass("gold")
	if err != nil {
		log.Panic(err)
	}
	changed := gold[0].DeepCopy()
	changed.Spec.StorageClassName = "silver"
	update := func(ctx context.Context, pv *corev1.PersistentVolume) (*corev1.PersistentVolume, error) {
		return client.CoreV1().PersistentVolumes().Update(ctx, pv, metav1.UpdateOptions{})
	}
	if _, err := volumes.Write(ctx, update, changed); err != nil {
		log.Panic(err)
	}

	for _, class := range []string{"gold", "silver"} {
		list, err := volumes.ByClass(class)
		fmt.Println(class, len(list), err)
	}
	// Output:
	// gold 0 <nil>
	// silver 1 <nil>
}
