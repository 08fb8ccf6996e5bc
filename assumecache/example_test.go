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

// startVolumes returns a cache that holds the volume "disk" of class "gold".
func startVolumes() (client *fake.Clientset, volumes *assumecache.Volumes, stop func()) {
	client = fake.NewClientset(&corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"},
		Spec:       corev1.PersistentVolumeSpec{StorageClassName: "gold"},
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	volumes, err := assumecache.NewVolumes(factory.Core().V1().PersistentVolumes().Informer(), assumecache.Options{})
	if err != nil {
		log.Panic(err)
	}
	done := make(chan struct{})
	factory.Start(done)
	factory.WaitForCacheSync(done)
	return client, volumes, func() { volumes.Close(); close(done); factory.Shutdown() }
}

func ExampleCache_Assume() {
	_, volumes, stop := startVolumes()
	defer stop()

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

func ExampleCache_Write() {
	client, volumes, stop := startVolumes()
	defer stop()

	gold, err := volumes.ByClass("gold")
	if err != nil {
		log.Panic(err)
	}
	changed := gold[0].DeepCopy()
	changed.Spec.StorageClassName = "silver"
	update := func(ctx context.Context, pv *corev1.PersistentVolume) (*corev1.PersistentVolume, error) {
		return client.CoreV1().PersistentVolumes().Update(ctx, pv, metav1.UpdateOptions{})
	}
	if _, err := volumes.Write(context.Background(), update, changed); err != nil {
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
