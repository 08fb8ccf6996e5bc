// Command assumecache matches claims to volumes with several workers at once, and never gives a volume away twice.
// It runs on client-go's fake clientset, so it needs no cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/assumecache"
)

const (
	class       = "fast"
	volumeCount = 6
	claimCount  = 8
)

var errNoVolume = errors.New("no free volume")

func main() {
	if err := run(context.Background(), newCluster(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func newCluster() *fake.Clientset {
	var volumes []runtime.Object
	for i := range volumeCount {
		volumes = append(volumes, &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("volume-", i)},
			Spec:       corev1.PersistentVolumeSpec{StorageClassName: class},
		})
	}
	return fake.NewClientset(volumes...)
}

func run(ctx context.Context, client kubernetes.Interface, out io.Writer) error {
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	informer := factory.Core().V1().PersistentVolumes().Informer()
	volumes, err := assumecache.NewVolumes(informer, assumecache.Options{})
	if err != nil {
		return err
	}
	defer volumes.Close()
	factory.Start(ctx.Done())
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return ctx.Err()
	}

	m := &matcher{client: client, volumes: volumes}
	given, errs := make([]string, claimCount), make([]error, claimCount)
	var workers sync.WaitGroup
	for i := range claimCount {
		workers.Go(func() { given[i], errs[i] = m.match(ctx, fmt.Sprint("claim-", i)) })
	}
	workers.Wait()
	for i, err := range errs {
		switch {
		case err == nil:
			fmt.Fprintf(out, "claim-%d gets %s\n", i, given[i])
		case errors.Is(err, errNoVolume):
			fmt.Fprintf(out, "claim-%d waits: %v\n", i, err)
		default:
			return err
		}
	}
	return nil
}

type matcher struct {
	client  kubernetes.Interface
	volumes *assumecache.Volumes
	// choosing makes choosing and assuming one step, while the slow writes still run in parallel. On a real cluster
	// Assume refuses a stale copy by its version, and this is not needed. The fake clientset has no versions.
	choosing sync.Mutex
}

// match gives claim a volume, and returns the volume's name.
func (m *matcher) match(ctx context.Context, claim string) (string, error) {
	chosen, assumption, err := m.reserve(claim)
	if err != nil {
		return "", err
	}
	defer assumption.Restore() // Frees the volume again unless it is committed.
	answer, err := m.client.CoreV1().PersistentVolumes().Update(ctx, chosen, metav1.UpdateOptions{})
	if err != nil {
		return "", err
	}
	return answer.Name, assumption.Commit(answer)
}

func (m *matcher) reserve(claim string) (*corev1.PersistentVolume, *assumecache.Assumption[*corev1.PersistentVolume], error) {
	m.choosing.Lock()
	defer m.choosing.Unlock()
	candidates, err := m.volumes.ByClass(class)
	if err != nil {
		return nil, nil, err
	}
	for _, pv := range candidates {
		if pv.Spec.ClaimRef != nil {
			continue
		}
		chosen := pv.DeepCopy()
		chosen.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "default", Name: claim}
		assumption, err := m.volumes.Assume(chosen)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			continue // The volume has changed since it was listed.
		}
		return chosen, assumption, err
	}
	return nil, nil, errNoVolume
}
