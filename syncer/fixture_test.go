package syncer_test

import (
	"context"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

const driver = "disks.example.com"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func validOptions() syncer.Options {
	return syncer.Options{Owner: "edge-1", Nodes: []string{"virtual"}, Classes: map[string]string{"disks": "disks"}}
}

// background runs a function until stop is called or the test ends.
func background(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
		ctx, cancel, run = nil, nil, nil // The test holds on to stop, and must not thereby hold on to what ran.
	})
	t.Cleanup(stop)
	return stop
}

// newCluster runs an in-memory cluster that has the class "disks" and the node "virtual".
func newCluster(t testing.TB, provisioner string, mode storagev1.VolumeBindingMode) (cluster *fakecluster.Cluster, stop func()) {
	cluster = fakecluster.New(fakecluster.Options{Provisioners: []string{driver}})
	_, err := cluster.Client("admin").StorageV1().StorageClasses().Create(t.Context(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "disks"}, Provisioner: provisioner, VolumeBindingMode: &mode, AllowVolumeExpansion: ptr.To(true),
	}, metav1.CreateOptions{})
	must(t, err)
	addNode(t, cluster, "virtual")
	return cluster, background(t, cluster.Run)
}

func addNode(t testing.TB, cluster *fakecluster.Cluster, name string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := cluster.Client("admin").CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
	must(t, err)
}

func newClusters(t testing.TB) (upper, lower *fakecluster.Cluster) {
	upper, _ = newCluster(t, syncer.Provisioner, storagev1.VolumeBindingImmediate)
	lower, _ = newCluster(t, driver, storagev1.VolumeBindingImmediate)
	return upper, lower
}

func connect(cluster *fakecluster.Cluster, options ...informers.SharedInformerOption) syncer.Cluster {
	client := cluster.Client("syncer")
	return syncer.Cluster{Client: client, Informers: informers.NewSharedInformerFactoryWithOptions(client, 0, options...)}
}

// runInformers starts what the factories have been asked for so far.
func runInformers(t testing.TB, clusters ...syncer.Cluster) (stop func()) {
	return background(t, func(ctx context.Context) error {
		for _, c := range clusters {
			c.Informers.Start(ctx.Done())
		}
		<-ctx.Done()
		for _, c := range clusters {
			c.Informers.Shutdown()
		}
		return nil
	})
}

func serve(t testing.TB, upper, lower syncer.Cluster, options syncer.Options) (s *syncer.Syncer, stop func()) {
	s, err := syncer.New(upper, lower, options)
	must(t, err)
	stopInformers, stopSyncer := runInformers(t, upper, lower), background(t, s.Run)
	<-s.Ready()
	return s, func() { stopSyncer(); stopInformers() }
}

func newClaim(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: ptr.To("disks"),
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}
}

func create(t testing.TB, client *fakecluster.Client, claim *corev1.PersistentVolumeClaim) {
	t.Helper()
	_, err := client.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(t.Context(), claim, metav1.CreateOptions{})
	must(t, err)
}

func podWith(claim string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "app"}, Spec: corev1.PodSpec{Volumes: []corev1.Volume{{
		Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}},
	}}}}
}
