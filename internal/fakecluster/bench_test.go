package fakecluster_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/internal/fakecluster"
)

func BenchmarkNewClusterAndClient(b *testing.B) {
	for b.Loop() {
		fakecluster.New(fakecluster.Options{Name: "lower"}).Client("user")
	}
}

// BenchmarkLifeOfAClaim binds all claims and then deletes them. The time for
// each should not depend on how many there are.
func BenchmarkLifeOfAClaim(b *testing.B) {
	for _, kind := range []struct{ name, class string }{{"provisioned", "fast"}, {"static", ""}} {
		for _, count := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(kind.name, "/", count), func(b *testing.B) {
				for b.Loop() {
					liveAndDie(newFixture(b, fakecluster.Options{}), kind.class, count)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/claim")
			})
		}
	}
}

func liveAndDie(f *fixture, class string, count int) {
	for i := range count {
		f.create(fmt.Sprint("claim-", i), class)
	}
	f.Settle()
	for i := 0; class == "" && i < count; i++ {
		must(f.volumes.Create(f.t.Context(), newVolume(fmt.Sprint("volume-", i)), metav1.CreateOptions{}))
	}
	f.Settle()
	for i := range count {
		name := fmt.Sprint("claim-", i)
		same(f.t, name, f.Claim("default", name).Status.Phase, corev1.ClaimBound)
		f.delete(name)
	}
	f.Settle()
	same(f.t, "claims left", len(f.Claims()), 0)
}
