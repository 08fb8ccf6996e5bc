// Package bench measures the syncer between real control planes. Run it with make bench-clusters.
package bench

import (
	"fmt"
	"io"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tandem/tandem/internal/benchreport"
	"github.com/tandem/tandem/test/harness"
)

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

	b.Run("claims", func(b *testing.B) { compareClaims(b, 200, 9, true) })
	b.Run("pods", func(b *testing.B) { comparePods(b, 200, 5) })
	b.Run("single", func(b *testing.B) { compareSingleClaims(b, 201) })
	b.Run("clones", func(b *testing.B) { compareClones(b, 200, 5) })
	b.Run("limited", func(b *testing.B) { measureLimitedAndIdle(b, 30) })
	b.Run("many", func(b *testing.B) { compareClaims(b, 2000, 3, false) })
}

func compareClaims(b *testing.B, claims, rounds int, alsoDelete bool) {
	var binding, deleting benchreport.Rounds
	for round := range rounds {
		measure := func(upper, lower *harness.Cluster) (bound, gone float64) {
			if bound = timeToBound(b, upper, claims).Seconds(); alsoDelete {
				gone = timeToDelete(b, upper, lower, claims).Seconds()
			}
			return bound, gone
		}
		one := startCluster(b, harness.Driver, false)
		alone, aloneGone := measure(one, one)
		one.Stop()
		pair := startPair(b, setup{qps: unlimited})
		synced, syncedGone := measure(pair.upper, pair.lower)
		stats := pair.syncer.Stats()
		pair.stop()
		progress("%d claims, round %d: Bound in %.1fs alone and %.1fs through the syncer, gone in %.1fs and %.1fs, with %.2f writes and %.2f reads a claim",
			claims, round+1, alone, synced, aloneGone, syncedGone, float64(stats.Writes)/float64(claims), float64(stats.Reads)/float64(claims))
		binding, deleting = append(binding, synced/alone), append(deleting, syncedGone/aloneGone)
	}
	binding.AtMost("syncer", fmt.Sprintf("%d claims to Bound, against one cluster alone", claims), 2, "x")
	if alsoDelete {
		deleting.Note("syncer", fmt.Sprintf("deleting %d claims with their volumes and disks, likewise", claims), "x")
	}
}

func comparePods(b *testing.B, pods, rounds int) {
	var plain, placed benchreport.Rounds
	for round := range rounds {
		one := startCluster(b, harness.Driver, true)
		alone := timeToDisks(b, one, one, pods).Seconds()
		one.Stop()
		through := func(placeholders bool) float64 {
			pair := startPair(b, setup{qps: unlimited, waits: true, placeholders: placeholders})
			defer pair.stop()
			defer pair.sendPodsDown(b)()
			return timeToDisks(b, pair.upper, pair.lower, pods).Seconds()
		}
		synced, withPlaceholders := through(false), through(true)
		progress("%d pods, round %d: %.1fs alone, %.1fs through the syncer, %.1fs with placeholders", pods, round+1, alone, synced, withPlaceholders)
		plain, placed = append(plain, synced/alone), append(placed, withPlaceholders/alone)
	}
	plain.AtMost("syncer", fmt.Sprintf("%d pods of waiting classes until their disks are bound, against one cluster alone", pods), 2.2, "x")
	placed.Note("syncer", "the same with placeholders", "x")
}

func measureLimitedAndIdle(b *testing.B, claims int) {
	pair := startPair(b, setup{qps: rest.DefaultQPS, resync: 10 * time.Second})
	defer pair.stop()
	time.Sleep(time.Duration(float32(rest.DefaultBurst)/rest.DefaultQPS) * time.Second) // The informers' lists drew on the burst.
	took := timeToBound(b, pair.upper, claims)
	// No syncer could do with less than one write to each cluster. Ours makes two: it settles who serves, and records the holder.
	imposed := float64(claims-rest.DefaultBurst) / float64(rest.DefaultQPS)
	benchreport.Note("syncer", fmt.Sprintf("%d claims at 5 requests a second, against the rate limit alone", claims), took.Seconds()/imposed, "x")

	await(b, func() bool { return pair.syncer.Stats().Bound == claims })
	before := pair.syncer.Stats()
	benchreport.AtMost("syncer", "writes a claim", float64(before.Writes)/float64(claims), 4, "")
	benchreport.AtMost("syncer", "reads a claim", float64(before.Reads)/float64(claims), 0, "")
	progress("a minute of idling")
	pair.requests.Reset()
	time.Sleep(time.Minute)
	if pair.syncer.Stats().Reconciles < before.Reconciles+uint64(claims) {
		b.Fatal("no resync took place")
	}
	benchreport.AtMost("syncer", "requests in a minute of idling with a 10-second resync", float64(len(pair.requests.Requests())), 0, "")
	benchreport.Note("syncer", "beside those for the pair's Leases", float64(len(pair.requests.Heartbeats())), "")
}
