package snapshot_test

import (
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

// side is a cluster whose storage class and snapshot class are both called "disks".
type side struct {
	*fakecluster.Cluster
	client *fakecluster.Client
	access syncer.Cluster
}

func newSide(t *testing.T, driver string) side {
	cluster := fakecluster.New(fakecluster.Options{Provisioners: []string{"disks.example.com"}})
	client, name := cluster.Client("syncer"), metav1.ObjectMeta{Name: "disks"}
	s := side{cluster, client, syncer.Cluster{Client: client, Dynamic: client.Dynamic(), Informers: informers.NewSharedInformerFactory(client, 0)}}
	must(client.StorageV1().StorageClasses().Create(t.Context(), &storagev1.StorageClass{ObjectMeta: name, Provisioner: driver}, metav1.CreateOptions{}))
	s.create(t, fakecluster.SnapshotClasses, &fakecluster.SnapshotClass{ObjectMeta: name, Driver: driver, Policy: corev1.PersistentVolumeReclaimDelete})
	go func() { _ = cluster.Run(t.Context()) }()
	return s
}

func (s side) create(t *testing.T, plural string, obj fakecluster.Object) {
	client := s.client.Dynamic().Resource(fakecluster.SnapshotAPI.WithResource(plural)).Namespace(obj.GetNamespace())
	must(client.Create(t.Context(), fakecluster.Unstructured(obj), metav1.CreateOptions{}))
}

// settle outlasts every backoff, on the bubble's clock.
func settle() {
	time.Sleep(2 * time.Minute)
	synctest.Wait()
}

func TestSnapshotIsTakenOnceTheInformerShowsItsClaimBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, upper, lower := t.Context(), newSide(t, syncer.StandInDriver), newSide(t, "disks.example.com")
		classes := map[string]string{"disks": "disks"}
		s := must(syncer.New(upper.access, lower.access, syncer.Options{Owner: "edge-1", Nodes: []string{"virtual"}, Classes: classes, SnapshotClasses: classes}))
		upper.access.Informers.Start(ctx.Done())
		lower.access.Informers.Start(ctx.Done())
		go func() { _ = s.Run(ctx) }()

		upper.Pause(fakecluster.Binder)
		must(upper.client.CoreV1().PersistentVolumeClaims("default").Create(ctx, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: "db"},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: new("disks"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			},
		}, metav1.CreateOptions{}))
		settle()
		upper.client.HoldWatches(fakecluster.Claims)
		upper.Resume(fakecluster.Binder)
		snapshot := &fakecluster.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "nightly"}}
		snapshot.Spec.Source.Claim, snapshot.Spec.Class = "db", "disks"
		upper.create(t, fakecluster.Snapshots, snapshot)
		settle()
		if got := len(upper.Contents()); got != 1 {
			t.Fatalf("got %d upper contents, want 1", got)
		}

		upper.client.ReleaseWatches(fakecluster.Claims)
		settle()
		if got := upper.VolumeSnapshot("default", "nightly").Status; !got.Ready {
			t.Errorf("got status %+v, want it ready", got)
		}
	})
}
