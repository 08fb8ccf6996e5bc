// Package bench measures the syncer between real control planes. Run it with make bench-clusters.
package bench

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tandem/tandem/internal/benchreport"
	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

const class = "disks"

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func progress(format string, args ...any) { fmt.Printf("  ... "+format+"\n", args...) }

// Each measurement gets new clusters, because the binder slows down with every volume that exists.
func BenchmarkTargets(b *testing.B) {
	harness.Require(b)
	ctrllog.SetLogger(klog.Background())
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)

	for _, size := range []struct{ claims, rounds int }{{200, 5}, {2000, 3}} {
		var ratios []float64
		for round := range size.rounds {
			lower := startCluster(b, harness.Driver)
			alone := timeToBound(b, lower, size.claims)
			lower.Stop()
			pair := startPair(b, -1, 0)
			synced := timeToBound(b, pair.upper, size.claims)
			stats := pair.syncer.Stats()
			pair.stop()
			progress("%d claims, round %d: %.1fs in one cluster, %.1fs through the syncer, with %.2f writes and %.2f reads a claim",
				size.claims, round+1, alone.Seconds(), synced.Seconds(), float64(stats.Writes)/float64(size.claims), float64(stats.Reads)/float64(size.claims))
			ratios = append(ratios, synced.Seconds()/alone.Seconds())
		}
		slices.Sort(ratios)
		benchreport.AtMost("syncer", fmt.Sprintf("%d claims to Bound, against one cluster alone", size.claims), ratios[len(ratios)/2], 2.2, "x")
	}

	const claims = 30
	progress("%d claims at client-go's default rate limit", claims)
	pair := startPair(b, rest.DefaultQPS, 10*time.Second)
	defer pair.stop()
	time.Sleep(time.Duration(float32(rest.DefaultBurst)/rest.DefaultQPS) * time.Second) // The informers' lists drew on the burst.
	took := timeToBound(b, pair.upper, claims)
	// Each of the two clients makes one write a claim, and they work side by side.
	imposed := float64(claims-rest.DefaultBurst) / float64(rest.DefaultQPS)
	benchreport.AtMost("syncer", "30 claims at 5 requests a second, against the rate limit alone", took.Seconds()/imposed, 1.3, "x")

	progress("a minute of idling")
	pair.requests.Reset()
	before := pair.syncer.Stats().Reconciles
	time.Sleep(time.Minute)
	if pair.syncer.Stats().Reconciles < before+claims {
		b.Fatal("no resync took place")
	}
	benchreport.AtMost("syncer", "requests in a minute of idling with a 10-second resync", float64(len(pair.requests.Requests())), 0, "")
}

func startCluster(b *testing.B, provisioner string) *harness.Cluster {
	cluster, err := harness.Start(b.Context(), harness.Options{NoScheduler: true})
	must(b, err)
	b.Cleanup(cluster.Stop)
	if provisioner == harness.Driver {
		_, err = cluster.StartProvisioner(b.Context())
		must(b, err)
	}
	_, err = cluster.Client.StorageV1().StorageClasses().Create(b.Context(),
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: class}, Provisioner: provisioner}, metav1.CreateOptions{})
	must(b, err)
	return cluster
}

type pair struct {
	upper    *harness.Cluster
	syncer   *syncer.Syncer
	requests harness.Recorder
	stop     func()
}

// startPair runs a syncer with default options under the shipped RBAC. A negative qps lifts the rate limit.
func startPair(b *testing.B, qps float32, resync time.Duration) *pair {
	p := &pair{upper: startCluster(b, syncer.Provisioner)}
	lower := startCluster(b, harness.Driver)
	connect := func(cluster *harness.Cluster, manifest string) syncer.Cluster {
		must(b, cluster.Apply(b.Context(), "../../deploy/"+manifest))
		config, _, err := cluster.ServiceAccount(b.Context(), "tandem", "syncer")
		must(b, err)
		config.QPS, config.Burst, config.RateLimiter = qps, rest.DefaultBurst, nil
		client, err := kubernetes.NewForConfig(p.requests.Wrap(config))
		must(b, err)
		return syncer.Cluster{Client: client, Informers: informers.NewSharedInformerFactoryWithOptions(client, resync, informers.WithTransform(syncer.Transform))}
	}
	up, down := connect(p.upper, "upper.yaml"), connect(lower, "lower.yaml")
	var err error
	p.syncer, err = syncer.New(up, down, syncer.Options{Owner: "bench", Nodes: []string{"virtual"}, Classes: map[string]string{class: class}})
	must(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	up.Informers.Start(ctx.Done())
	down.Informers.Start(ctx.Done())
	done := make(chan error, 1)
	go func() { done <- p.syncer.Run(ctx) }()
	<-p.syncer.Ready()
	p.stop = func() {
		cancel()
		must(b, <-done)
		p.upper.Stop()
		lower.Stop()
	}
	return p
}

// timeToBound creates claims as fast as 16 users can, and returns the time from the first create until all are Bound.
func timeToBound(b *testing.B, cluster *harness.Cluster, n int) time.Duration {
	ctx, cancel := context.WithTimeout(b.Context(), 10*time.Minute)
	defer cancel()
	factory := informers.NewSharedInformerFactory(cluster.Client, 0)
	lister := factory.Core().V1().PersistentVolumeClaims().Lister()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	began := time.Now()
	var next atomic.Int64
	var users sync.WaitGroup
	for range 16 {
		users.Go(func() {
			for i := next.Add(1); i <= int64(n); i = next.Add(1) {
				if _, err := cluster.Client.CoreV1().PersistentVolumeClaims("default").Create(ctx, &corev1.PersistentVolumeClaim{
					ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("db", i)},
					Spec: corev1.PersistentVolumeClaimSpec{
						StorageClassName: ptr.To(class),
						AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
						Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
					},
				}, metav1.CreateOptions{}); err != nil {
					b.Error(err)
					cancel()
				}
			}
		})
	}
	defer users.Wait()
	for i := 1; i <= n; {
		if claim, err := lister.PersistentVolumeClaims("default").Get(fmt.Sprint("db", i)); err == nil && claim.Status.Phase == corev1.ClaimBound {
			i++
			continue
		}
		must(b, ctx.Err())
		time.Sleep(5 * time.Millisecond)
	}
	return time.Since(began)
}
