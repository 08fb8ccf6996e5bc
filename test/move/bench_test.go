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
	b.Run("one file of 1 GiB", func(b *testing.B) { compareWithPipe(b, "head -c 1G /dev/urandom >file") })
	b.Run("50,000 files of 4 KiB", func(b *testing.B) {
		compareWithPipe(b, "for d in {1..50}; do mkdir $d; head -c 4000K /dev/urandom | split -a 3 -b 4K - $d/; done")
	})
}

func compareWithPipe(b *testing.B, script string) {
	const rounds, target = 3, 1.5
	var ratios []float64
	for range rounds {
		pipe, copying, verifying := newFixture(b, "bench-").timeMove(script)
		ratios = append(ratios, (copying+verifying).Seconds()/pipe.Seconds())
		fmt.Printf("kubectl %.1fs, copying %.1fs, verifying %.1fs\n", pipe.Seconds(), copying.Seconds(), verifying.Seconds())
	}
	slices.Sort(ratios)
	verdict := map[bool]string{true: "met", false: "MISSED"}[ratios[rounds/2] <= target]
	fmt.Printf("moving %s: %.2f times kubectl (%.2f to %.2f), at most %.1f: %s\n",
		path.Base(b.Name()), ratios[rounds/2], ratios[0], ratios[rounds-1], target, verdict)
}

func (f *fixture) timeMove(script string) (pipe, copying, verifying time.Duration) {
	f.addClaim(db, claimSpec("waits", "1100Mi"))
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
	pack := east.Kubectl(f.ctx, "exec", "-n", f.namespace, podIn(east), "--", "tar", "-C", "/data", "-cf", "-", ".")
	unpack := west.Kubectl(f.ctx, "exec", "-i", "-n", f.namespace, podIn(west), "--", "tar", "-C", "/data", "-xf", "-")
	r, w, err := os.Pipe()
	f.must(err)
	pack.Stdout, pack.Stderr, unpack.Stdin, unpack.Stderr = w, os.Stderr, r, os.Stderr
	began := time.Now()
	f.must(errors.Join(pack.Start(), unpack.Start(), r.Close(), w.Close(), pack.Wait(), unpack.Wait()))
	took := time.Since(began)
	f.onNewDisk("find . -mindepth 1 -delete")
	return took
}
