package move_test

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/move"
)

// BenchmarkTargets times a move's copy and verification, just after a pipe of two kubectls between the same pods.
func BenchmarkTargets(b *testing.B) {
	b.Run("one file of 512 MiB", func(b *testing.B) { compareWithPipe(b, "head -c 512M /dev/urandom >file") })
	b.Run("50,000 files of 4 KiB", func(b *testing.B) {
		compareWithPipe(b, "for d in {1..50}; do mkdir $d; head -c 4000K /dev/urandom | split -a 3 -b 4K - $d/; done")
	})
}

// compareWithPipe makes five rounds, or as many as fit its budget.
func compareWithPipe(b *testing.B, script string) {
	const rounds, budget, target = 5, 100 * time.Second, 1.5
	var ratios []float64
	for began, last := time.Now(), time.Duration(0); len(ratios) < rounds && time.Since(began)+last < budget; {
		round := time.Now()
		pipe, copying, verifying := newFixture(b, "bench-").timeMove(script)
		ratios, last = append(ratios, (copying+verifying).Seconds()/pipe.Seconds()), time.Since(round)
		fmt.Printf("kubectl %.1fs, copying %.1fs, verifying %.1fs\n", pipe.Seconds(), copying.Seconds(), verifying.Seconds())
	}
	slices.Sort(ratios)
	n := len(ratios)
	median := (ratios[(n-1)/2] + ratios[n/2]) / 2
	verdict := map[bool]string{true: "met", false: "MISSED"}[median <= target]
	fmt.Printf("moving %s: %.2f times kubectl (%d rounds, %.2f to %.2f), at most %.1f: %s\n",
		path.Base(b.Name()), median, n, ratios[0], ratios[n-1], target, verdict)
}

func (f *fixture) timeMove(script string) (pipe, copying, verifying time.Duration) {
	f.addClaim(db, claimSpec("waits", "600Mi"))
	dir := f.diskOf(db, east)
	f.onNode(east, dir, script)
	began := map[move.Stage]time.Time{}
	_, err := f.move(hooks{progress: func(p move.Progress) {
		if !began[p.Stage].IsZero() {
			return
		} else if p.Stage == move.Copying {
			pipe = f.timePipe()
		}
		began[p.Stage] = time.Now()
	}})
	f.must(err)
	const free = "find . -mindepth 1 -delete" // The disks are in memory.
	f.onNode(east, dir, free)
	f.onNewDisk(free)
	return pipe, began[move.Verifying].Sub(began[move.Copying]), began[move.Switching].Sub(began[move.Verifying])
}

func (f *fixture) timePipe() time.Duration {
	podIn := func(s *site) string {
		pods, err := s.Client.CoreV1().Pods(f.namespace).List(f.ctx, metav1.ListOptions{})
		f.must(err)
		return pods.Items[0].Name
	}
	// The sender stays until the receiver has ended. Without that, the end of the archive is sometimes lost.
	pack := east.Kubectl(f.ctx, "exec", "-i", "-n", f.namespace, podIn(east), "--", "sh", "-ec", "tar -C /data -cf - .; cat")
	stays, err := pack.StdinPipe()
	f.must(err)
	unpack := west.Kubectl(f.ctx, "exec", "-i", "-n", f.namespace, podIn(west), "--", "tar", "-C", "/data", "-xf", "-")
	r, w, err := os.Pipe()
	f.must(err)
	pack.Stdout, pack.Stderr, unpack.Stdin, unpack.Stderr = w, os.Stderr, r, os.Stderr
	began := time.Now()
	f.must(errors.Join(pack.Start(), unpack.Start(), r.Close(), w.Close(), unpack.Wait()))
	took := time.Since(began)
	f.must(errors.Join(stays.Close(), pack.Wait()))
	f.onNewDisk("find . -mindepth 1 -delete")
	return took
}
