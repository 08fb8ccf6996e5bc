// Versioncache runs one small controller twice, without and with a version cache, and counts its reconciles.
// It needs no cluster:
//
//	go run ./examples/versioncache
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/tandem/tandem/versioncache"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	fmt.Fprintln(out, "Without a version cache:")
	if err := play(ctx, out, nil); err != nil {
		return err
	}
	fmt.Fprintln(out, "With a version cache:")
	versions, err := versioncache.New[*corev1.ConfigMap](versioncache.Options{})
	if err != nil {
		return err
	}
	return play(ctx, out, versions)
}

// controller keeps a ConfigMap's "loud" key equal to its "text" key in capitals.
type controller struct {
	out      io.Writer
	client   kubernetes.Interface
	lister   corelisters.ConfigMapLister
	queue    workqueue.TypedInterface[cache.ObjectName]
	versions *versioncache.Cache[*corev1.ConfigMap] // Nil for the run without one.
}

func (c *controller) handler() cache.ResourceEventHandler {
	enqueue := func(obj any) { c.queue.Add(cache.MetaObjectToName(obj.(*corev1.ConfigMap))) }
	handler := cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, obj any) { enqueue(obj) }}
	if c.versions == nil {
		return handler
	}
	return c.versions.Handler(handler) // The first change: wrap the handler.
}

func (c *controller) reconcile(ctx context.Context, name cache.ObjectName) error {
	obj, err := c.lister.ConfigMaps(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	loud := strings.ToUpper(obj.Data["text"])
	if obj.Data["loud"] == loud {
		fmt.Fprintf(c.out, "  version %s: nothing to do\n", obj.ResourceVersion)
		return nil
	}
	fmt.Fprintf(c.out, "  version %s: write %s\n", obj.ResourceVersion, loud)
	obj = obj.DeepCopy()
	obj.Data["loud"] = loud
	write := func(ctx context.Context) (*corev1.ConfigMap, error) {
		return c.client.CoreV1().ConfigMaps(obj.Namespace).Update(ctx, obj, metav1.UpdateOptions{})
	}
	if c.versions == nil {
		_, err = write(ctx)
		return err
	}
	_, err = c.versions.Update(ctx, obj, versioncache.Skip, write) // The second change: wrap the write.
	return err
}

// play has a user edit a ConfigMap three times, and lets the controller come to rest after each edit.
func play(ctx context.Context, out io.Writer, versions *versioncache.Cache[*corev1.ConfigMap]) error {
	server := newServer()
	factory := informers.NewSharedInformerFactory(server, 0)
	defer factory.Shutdown()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	configMaps := factory.Core().V1().ConfigMaps()
	c := &controller{out, server, configMaps.Lister(), workqueue.NewTyped[cache.ObjectName](), versions}
	defer c.queue.ShutDown()
	if _, err := configMaps.Informer().AddEventHandler(server.track(c.handler())); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	edits, reconciles := []string{"one", "two", "three"}, 0
	for _, text := range edits {
		if err := server.edit(ctx, text); err != nil {
			return err
		}
		for server.awaitEvents(); c.queue.Len() > 0; server.awaitEvents() {
			name, _ := c.queue.Get()
			err := c.reconcile(ctx, name)
			c.queue.Done(name)
			if err != nil {
				return err
			}
			reconciles++
		}
	}
	fmt.Fprintf(out, "  %d edits, %d reconciles\n", len(edits), reconciles)
	return nil
}
