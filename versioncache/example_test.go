package versioncache_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/versioncache"
)

func Example() {
	// settings stands for an object as the API server returns it.
	settings := func(version string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "settings", UID: "4f1c", ResourceVersion: version}}
	}
	versions, err := versioncache.New[*corev1.ConfigMap](versioncache.Options{})
	if err != nil {
		log.Fatal(err)
	}
	// Pass this to the informer's AddTypedEventHandler.
	handler := versions.TypedHandler(cache.TypedResourceEventHandlerFuncs[*corev1.ConfigMap]{
		UpdateFunc: func(_, obj *corev1.ConfigMap) { fmt.Println("woken by version", obj.ResourceVersion) },
	})

	_, err = versions.Update(context.Background(), settings("5"), versioncache.Skip,
		func(context.Context) (*corev1.ConfigMap, error) {
			return settings("6"), nil // A controller calls its client's Update here.
		})
	if err != nil {
		log.Fatal(err)
	}

	handler.OnUpdate(settings("5"), settings("6")) // Ours.
	handler.OnUpdate(settings("6"), settings("7")) // Someone else's.
	// Output: woken by version 7
}

// The fake clientset sets no versions, so a host's unit test sees every event, its own included.
func Example_fakeClientset() {
	client := fake.NewClientset()
	factory := informers.NewSharedInformerFactory(client, 0)
	versions, err := versioncache.New[*corev1.ConfigMap](versioncache.Options{})
	if err != nil {
		log.Fatal(err)
	}
	added := make(chan string, 1)
	_, err = factory.Core().V1().ConfigMaps().Informer().AddEventHandler(versions.Handler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { added <- obj.(*corev1.ConfigMap).Name },
	}))
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "settings"}}
	_, err = versions.Create(ctx, obj, versioncache.Skip, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return client.CoreV1().ConfigMaps(obj.Namespace).Create(ctx, obj, metav1.CreateOptions{})
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("added", <-added)
	cancel()
	factory.Shutdown()
	// Output: added settings
}

// With controller-runtime, T can be client.Object, and a predicate's UpdateFunc returns
// versions.AllowUpdate(e.ObjectOld, e.ObjectNew).
func ExampleCache_AllowUpdate() {
	// settings stands for an object as the API server returns it.
	settings := func(version string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "settings", UID: "4f1c", ResourceVersion: version}}
	}
	versions, err := versioncache.New[metav1.Object](versioncache.Options{
		Filters: []versioncache.Filter{versioncache.HasLabel("team"), versioncache.NotStatusOnly},
	})
	if err != nil {
		log.Fatal(err)
	}
	labelled := settings("7")
	labelled.Labels = map[string]string{"team": "storage"}

	fmt.Println("no label:", versions.AllowUpdate(settings("5"), settings("6")))
	fmt.Println("label set:", versions.AllowUpdate(settings("6"), labelled))
	fmt.Println("label removed:", versions.AllowUpdate(labelled, settings("8")))
	// Output:
	// no label: false
	// label set: true
	// label removed: true
}

func ExampleCache_Lock() {
	// settings stands for an object as the API server returns it.
	settings := func(version string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "settings", UID: "4f1c", ResourceVersion: version}}
	}
	versions, err := versioncache.New[*corev1.ConfigMap](versioncache.Options{})
	if err != nil {
		log.Fatal(err)
	}
	lock, err := versions.Lock(context.Background(), cache.NewObjectName("default", "settings"))
	if err != nil {
		log.Fatal(err)
	}
	defer lock.Unlock()

	// Two requests under one lock, each with the version before it as its precondition.
	lock.RecordUpdate("5", settings("6"), versioncache.Skip)
	lock.RecordUpdate("6", settings("7"), versioncache.Skip)

	version, _ := lock.LastWrite()
	fmt.Println("last written:", version)
	fmt.Println("version 6 is stale:", versions.Stale(settings("6")))
	// Output:
	// last written: 7
	// version 6 is stale: true
}
