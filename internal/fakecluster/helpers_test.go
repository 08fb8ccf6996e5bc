package fakecluster_test

import (
	"context"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tandem/tandem/internal/fakecluster"
)

const driver = "disks.example.com"

// fixture is a cluster with the class "fast", and a user of it.
type fixture struct {
	*fakecluster.Cluster
	t       testing.TB
	user    *fakecluster.Client
	claims  coreclient.PersistentVolumeClaimInterface
	volumes coreclient.PersistentVolumeInterface
}

func newFixture(t testing.TB, opts fakecluster.Options) *fixture {
	opts.Provisioners = []string{driver}
	cluster := fakecluster.New(opts)
	user := cluster.Client("user")
	must(user.StorageV1().StorageClasses().Create(t.Context(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "fast"}, Provisioner: driver, AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{}))
	return &fixture{cluster, t, user, claimsOf(user), user.CoreV1().PersistentVolumes()}
}

// inBubble runs a test with the controllers running. The bubble fails the test
// if any goroutine is left, and hangs if one waits for a mutex.
func inBubble(t *testing.T, test func(t *testing.T, f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, fakecluster.Options{})
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- f.Run(ctx) }()
		defer func() {
			cancel()
			check(<-done)
		}()
		test(t, f)
	})
}

func claimsOf(client kubernetes.Interface) coreclient.PersistentVolumeClaimInterface {
	return client.CoreV1().PersistentVolumeClaims("default")
}

func size(s string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(s)}
}

func newClaim(name, class string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: size("1Gi")},
		},
	}
}

func newVolume(name string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:    size("1Gi"),
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: "static.example.com", VolumeHandle: name},
			},
		},
	}
}

func (f *fixture) create(name, class string) *corev1.PersistentVolumeClaim {
	return must(f.claims.Create(f.t.Context(), newClaim(name, class), metav1.CreateOptions{}))
}

func (f *fixture) delete(name string) {
	check(f.claims.Delete(f.t.Context(), name, metav1.DeleteOptions{}))
}

func (f *fixture) diskOf(claim string) fakecluster.Disk {
	disk, _ := f.Disk(f.Volume(f.Claim("default", claim).Spec.VolumeName).Spec.CSI.VolumeHandle)
	return disk
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
