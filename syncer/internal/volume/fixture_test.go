package volume_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// settle outlasts every backoff, on the bubble's clock.
func settle() {
	time.Sleep(2 * time.Minute)
	synctest.Wait()
}

func settlesWithEvent(t *testing.T, client *fakecluster.Client, reason string) bool {
	settle()
	events := must(client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{}))
	return slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Reason == reason })
}

func newCluster(t *testing.T, provisioner string) *fakecluster.Cluster {
	cluster := fakecluster.New(fakecluster.Options{Provisioners: []string{"disks.example.com"}})
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "disks"}, Provisioner: provisioner}
	must(cluster.Client("admin").StorageV1().StorageClasses().Create(t.Context(), class, metav1.CreateOptions{}))
	go func() { _ = cluster.Run(t.Context()) }()
	return cluster
}

func serve(t *testing.T, upper, lower *fakecluster.Client) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	above, below := informers.NewSharedInformerFactory(upper, 0), informers.NewSharedInformerFactory(lower, 0)
	s := must(syncer.New(syncer.Cluster{Client: upper, Informers: above}, syncer.Cluster{Client: lower, Informers: below},
		syncer.Options{Owner: "edge-1", Nodes: []string{"virtual"}, Classes: map[string]string{"disks": "disks"}}))
	above.Start(ctx.Done())
	below.Start(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() { _ = s.Run(ctx) })
	settle()
	return func() { cancel(); running.Wait() }
}

func createClaim(t *testing.T, client *fakecluster.Client, name, class string) *corev1.PersistentVolumeClaim {
	return must(client.CoreV1().PersistentVolumeClaims("default").Create(t.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}, metav1.CreateOptions{}))
}
