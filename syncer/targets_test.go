package syncer_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/informers"

	"github.com/tandem/tandem/internal/benchreport"
	"github.com/tandem/tandem/syncer"
)

// BenchmarkTargets measures the syncer between in-memory clusters. Run it with make bench-clusters.
func BenchmarkTargets(b *testing.B) {
	var small, big []footprint
	for range 3 {
		small, big = append(small, measure(b, 10_000)), append(big, measure(b, 100_000))
	}
	median := func(all []footprint) footprint {
		var times, heaps, owns []float64
		for _, f := range all {
			times, heaps, owns = append(times, f.nanoseconds), append(heaps, f.withInformers), append(owns, f.own)
		}
		middle := func(values []float64) float64 {
			slices.Sort(values)
			return values[len(values)/2]
		}
		return footprint{middle(times), middle(heaps), middle(owns)}
	}
	base, large := median(small), median(big)
	benchreport.AtMost("syncer", "time a claim, at 100,000 against 10,000", large.nanoseconds/base.nanoseconds, 1.3, "x")
	benchreport.AtMost("syncer", "heap a claim with the informers', at 100,000 against 10,000", large.withInformers/base.withInformers, 1.3, "x")
	benchreport.AtMost("syncer", "own heap a claim, at 100,000 against 10,000", large.own/base.own, 1.3, "x")
	benchreport.Under("syncer", "own heap a claim, indexes included, at 10,000", base.own, 1000, " bytes")
	benchreport.Under("syncer", "own heap a claim, indexes included, at 100,000", large.own, 1000, " bytes")
	benchreport.AtMost("syncer", "reconciles by the 49 syncers that 100 claims do not concern", float64(bystanderReconciles(b, 50, 100, waitFor)), 0, "")
}

type footprint struct{ nanoseconds, withInformers, own float64 }

func waitFor(done func() bool) {
	for !done() {
		time.Sleep(2 * time.Millisecond)
	}
}

// measure serves n claims. The syncer's own heap is what is in use then, less what plain informers of the same objects use.
func measure(b *testing.B, n int) footprint {
	upper, stopUpper := newCluster(b, syncer.Provisioner, storagev1.VolumeBindingImmediate)
	lower, stopLower := newCluster(b, driver, storagev1.VolumeBindingImmediate)
	defer stopUpper()
	defer stopLower()
	transform := informers.WithTransform(syncer.Transform)

	var took time.Duration
	serving := func() float64 {
		s, stop := serve(b, connect(upper, transform), connect(lower, transform), validOptions())
		defer stop()
		user, began := upper.Client("user"), time.Now()
		for i := range n {
			create(b, user, newClaim(fmt.Sprint("db", i)))
		}
		waitFor(func() bool { return s.Stats().Bound == n })
		took = time.Since(began)
		return benchreport.Heap()
	}()
	clustersAlone := benchreport.Heap()
	watching := func() float64 {
		both := []syncer.Cluster{connect(upper, transform), connect(lower, transform)}
		var synced []func() bool
		for _, c := range both {
			synced = append(synced, c.Informers.Core().V1().PersistentVolumeClaims().Informer().HasSynced, c.Informers.Core().V1().PersistentVolumes().Informer().HasSynced)
		}
		defer runInformers(b, both...)()
		for _, hasSynced := range synced {
			waitFor(hasSynced)
		}
		return benchreport.Heap()
	}()
	f := footprint{float64(took) / float64(n), (serving - clustersAlone) / float64(n), (serving - watching) / float64(n)}
	fmt.Printf("  ... %d claims in memory: %.0f µs a claim, %.0f bytes with the informers, %.0f bytes without\n", n, f.nanoseconds/1000, f.withInformers, f.own)
	return f
}

// bystanderReconciles has the first of several syncers on shared upper informers serve claims, and counts what the others did.
func bystanderReconciles(t testing.TB, syncers, claims int, await func(done func() bool)) (reconciles uint64) {
	upper, _ := newCluster(t, syncer.Provisioner, storagev1.VolumeBindingWaitForFirstConsumer)
	shared := connect(upper)
	var all []*syncer.Syncer
	var factories []syncer.Cluster
	for i := range syncers {
		lower, _ := newCluster(t, driver, storagev1.VolumeBindingImmediate)
		options, down := validOptions(), connect(lower)
		options.Owner, options.Nodes = fmt.Sprint("edge-", i), []string{fmt.Sprint("virtual-", i)}
		s, err := syncer.New(shared, down, options)
		must(t, err)
		all, factories = append(all, s), append(factories, down)
	}
	runInformers(t, append(factories, shared)...)
	for _, s := range all {
		background(t, s.Run)
		<-s.Ready()
	}
	user := upper.Client("user")
	for i := range claims {
		claim := newClaim(fmt.Sprint("db", i))
		claim.Annotations = map[string]string{"volume.kubernetes.io/selected-node": "virtual-0"}
		create(t, user, claim)
		create(t, user, newClaim(fmt.Sprint("unscheduled", i)))
	}
	await(func() bool { return all[0].Stats().Bound == claims })
	if phase := upper.Claim("default", "db0").Status.Phase; phase != corev1.ClaimBound {
		t.Fatalf("the first claim is %s", phase)
	}
	for _, s := range all[1:] {
		reconciles += s.Stats().Reconciles
	}
	return reconciles
}
