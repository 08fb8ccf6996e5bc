package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/internal/benchreport"
	"github.com/tandem/tandem/test/harness"
)

// compareSingleClaims alternates between the two contenders, so that both meet the same noise.
func compareSingleClaims(b *testing.B, claims int) {
	one, pair := startCluster(b, harness.Driver, false), startPair(b, setup{qps: unlimited})
	defer one.Stop()
	defer pair.stop()
	var alone, synced benchreport.Rounds
	for i := range claims + 1 {
		name := fmt.Sprint("db", i)
		alone, synced = append(alone, timeOneClaim(b, one, name).Seconds()), append(synced, timeOneClaim(b, pair.upper, name).Seconds())
	}
	alone, synced = alone[1:], synced[1:] // The first claim warms each server up.
	progress("one claim, the median of %d: %.0f ms alone, %.0f ms through the syncer", claims, 1000*alone.Median(), 1000*synced.Median())
	synced.Over(alone).AtMost("syncer", "one claim to Bound on idle clusters, against one cluster alone", 2.2, "x")
}

// timeOneClaim watches, since a poll would take as long as the work.
func timeOneClaim(b *testing.B, cluster *harness.Cluster, name string) time.Duration {
	time.Sleep(250 * time.Millisecond) // The writes that follow the last claim's binding are not this one's.
	watch, err := cluster.Client.CoreV1().PersistentVolumeClaims(namespace).
		Watch(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: "0", TimeoutSeconds: new(int64(60))})
	must(b, err)
	defer watch.Stop()
	began := time.Now()
	must(b, createClaim(b.Context(), cluster, name, nil))
	for event := range watch.ResultChan() {
		if claim, ok := event.Object.(*corev1.PersistentVolumeClaim); ok && claim.Status.Phase == corev1.ClaimBound {
			return time.Since(began)
		}
	}
	b.Fatalf("the watch ended before claim %s was Bound", name)
	return 0
}
