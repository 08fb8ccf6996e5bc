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

func TestRelistDoesNotRelayAnOldWarningOfABoundClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, upper, lower := t.Context(), newCluster(t, syncer.StandInDriver), newCluster(t, "disks.example.com")
		above, below := upper.Client("syncer"), lower.Client("syncer")
		must(above.CoreV1().PersistentVolumeClaims("default").Create(ctx, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: "db"},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: new("disks"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			},
		}, metav1.CreateOptions{}))
		serve(t, above, below)()

		events := below.CoreV1().Events("default")
		warning := must(events.Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: "db.1"},
			InvolvedObject: corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: "default", Name: "db", UID: lower.Claim("default", "db").UID},
			Type:           corev1.EventTypeWarning, Reason: "VolumeResizeFailed", Count: 1,
		}, metav1.CreateOptions{}))
		relayed := func() bool {
			settle()
			shown := must(above.CoreV1().Events("default").List(ctx, metav1.ListOptions{}))
			return slices.ContainsFunc(shown.Items, func(e corev1.Event) bool { return e.Reason == warning.Reason })
		}
		defer serve(t, above, below)()

		if below.BreakWatches(fakecluster.Events); relayed() {
			t.Fatal("the warning was relayed, though it has not recurred since the start")
		}
		warning.Count++
		if must(events.Update(ctx, warning, metav1.UpdateOptions{})); !relayed() {
			t.Error("the warning has recurred, and was not relayed")
		}
	})
}
