package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/internal/benchreport"
	"github.com/tandem/tandem/test/harness"
)

func compareClones(b *testing.B, clones, rounds int) {
	var ratios benchreport.Rounds
	for round := range rounds {
		one := startCluster(b, harness.Driver, true)
		alone := timeToClones(b, one, one, clones).Seconds()
		one.Stop()
		pair := startPair(b, setup{qps: unlimited, waits: true})
		stopPods := pair.sendPodsDown(b)
		synced := timeToClones(b, pair.upper, pair.lower, clones).Seconds()
		stopPods()
		pair.stop()
		progress("%d clones, round %d: %.1fs alone, %.1fs through the syncer", clones, round+1, alone, synced)
		ratios = append(ratios, synced/alone)
	}
	row := fmt.Sprintf("%d clones of waiting classes to Bound, against one cluster alone", clones)
	ratios.AtMost("syncer", row, 2.5, "x")
}

// timeToClones creates pods that each have a clone of one claim, and waits until the clones are Bound, which is once they are filled.
func timeToClones(b *testing.B, upper, lower *harness.Cluster, n int) time.Duration {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	must(b, createPodWithClaim(ctx, upper, "source", nil))
	sourceCtx, sourceBound := context.WithCancel(ctx)
	await(b, watchBound(sourceCtx, lower, 1))
	sourceBound()
	source := &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "source"}
	return timed(b, n, func(name string) error { return createPodWithClaim(ctx, upper, name, source) }, watchBound(ctx, upper, n+1))
}
