package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"

	"github.com/tandem/tandem/test/harness"
)

const namespace = "default"

func await(b *testing.B, done func() bool) {
	must(b, wait.PollUntilContextTimeout(b.Context(), 20*time.Millisecond, 10*time.Minute, true, func(context.Context) (bool, error) { return done() || b.Failed(), nil }))
}

// timed makes n requests as fast as 16 users can, and returns the time from the first until done.
func timed(b *testing.B, n int, request func(name string) error, done func() bool) time.Duration {
	began := time.Now()
	var next atomic.Int64
	var users sync.WaitGroup
	for range 16 {
		users.Go(func() {
			for i := next.Add(1); i <= int64(n); i = next.Add(1) {
				if err := request(fmt.Sprint("db", i)); err != nil {
					b.Error(err)
				}
			}
		})
	}
	users.Wait()
	await(b, done)
	return time.Since(began)
}

// watchBound returns a check that a cluster has n claims, and that all are Bound.
func watchBound(ctx context.Context, cluster *harness.Cluster, n int) func() bool {
	factory := informers.NewSharedInformerFactory(cluster.Client, 0)
	lister := factory.Core().V1().PersistentVolumeClaims().Lister()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return func() bool {
		claims, _ := lister.List(labels.Everything()) // A cache cannot fail.
		return len(claims) == n && !slices.ContainsFunc(claims, func(c *corev1.PersistentVolumeClaim) bool { return c.Status.Phase != corev1.ClaimBound })
	}
}

func createClaim(ctx context.Context, cluster *harness.Cluster, name string, source *corev1.TypedLocalObjectReference) error {
	_, err := cluster.Client.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new(class),
			DataSource:       source,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}, metav1.CreateOptions{})
	return err
}

func timeToBound(b *testing.B, cluster *harness.Cluster, n int) time.Duration {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	return timed(b, n, func(name string) error { return createClaim(ctx, cluster, name, nil) }, watchBound(ctx, cluster, n))
}

// timeToDisks creates pods with a claim each, and waits until the claims are Bound in both clusters.
func timeToDisks(b *testing.B, upper, lower *harness.Cluster, n int) time.Duration {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	above, below := watchBound(ctx, upper, n), watchBound(ctx, lower, n)
	create := func(name string) error { return createPodWithClaim(ctx, upper, name, nil) }
	return timed(b, n, create, func() bool { return above() && below() })
}

func createPodWithClaim(ctx context.Context, cluster *harness.Cluster, name string, source *corev1.TypedLocalObjectReference) error {
	if err := createClaim(ctx, cluster, name, source); err != nil {
		return err
	}
	claim := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		Containers:                   []corev1.Container{{Name: "app", Image: "app"}},
		Volumes:                      []corev1.Volume{{Name: "data", VolumeSource: claim}},
	}}
	_, err := cluster.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
	return err
}

// timeToDelete waits until neither cluster has a volume.
func timeToDelete(b *testing.B, upper, lower *harness.Cluster, n int) time.Duration {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	volumes := func(cluster *harness.Cluster) func() int {
		factory := informers.NewSharedInformerFactory(cluster.Client, 0)
		store := factory.Core().V1().PersistentVolumes().Informer().GetStore()
		factory.Start(ctx.Done())
		factory.WaitForCacheSync(ctx.Done())
		return func() int { return len(store.ListKeys()) }
	}
	above, below := volumes(upper), volumes(lower)
	return timed(b, n, func(name string) error {
		return upper.Client.CoreV1().PersistentVolumeClaims(namespace).Delete(ctx, name, metav1.DeleteOptions{})
	}, func() bool { return above()+below() == 0 })
}
