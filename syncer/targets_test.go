package syncer_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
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
	each := func(all []footprint, of func(footprint) float64) (rounds benchreport.Rounds) {
		for _, f := range all {
			rounds = append(rounds, of(f))
		}
		return rounds
	}
	growth := func(of func(footprint) float64) benchreport.Rounds { return each(big, of).Over(each(small, of)) }
	ownHeap := func(f footprint) float64 { return f.ownHeap }
	growth(func(f footprint) float64 { return f.ownTime }).AtMost("syncer", "own processor time a claim, at 100,000 against 10,000", 1.3, "x")
	growth(func(f footprint) float64 { return f.clustersTime }).Note("syncer", "the clusters' processor time, likewise", "x")
	growth(func(f footprint) float64 { return f.elapsed }).Note("syncer", "elapsed time, likewise", "x")
	each(small, ownHeap).Under("syncer", "own heap a claim, indexes included, at 10,000", 1000, " bytes")
	each(big, ownHeap).Under("syncer", "own heap a claim, indexes included, at 100,000", 1000, " bytes")
	plainSync := each(big, func(f footprint) float64 { return f.informersSync })
	each(big, func(f footprint) float64 { return f.restart }).Over(plainSync).
		AtMost("syncer", "a restart with 100,000 claims, against its informers alone", 1.5, "x")
	each(big, func(f footprint) float64 { return f.ready }).Over(plainSync).
		Note("syncer", "the same until it is ready, before it has looked at any", "x")
	benchreport.AtMost("syncer", "reconciles by the 49 syncers that 100 claims do not concern", float64(bystanderReconciles(b, 50, 100, waitFor)), 0, "")
}

const defaultPatience = 15 * time.Second

// footprint is in microseconds or bytes for one claim.
type footprint struct {
	elapsed, ownTime, clustersTime float64
	ownHeap                        float64
	restart, ready, informersSync  float64
}

func waitFor(done func() bool) {
	for !done() {
		time.Sleep(2 * time.Millisecond)
	}
}

// measure serves n claims, starts plain informers of the same objects, and starts a second syncer. The syncer's own
// heap is what is in use with the first at rest, less what is with the plain informers.
func measure(b *testing.B, n int) (f footprint) {
	upper, stopUpper := newCluster(b, syncer.StandInDriver, storagev1.VolumeBindingImmediate)
	lower, stopLower := newCluster(b, driver, storagev1.VolumeBindingImmediate)
	defer stopUpper()
	defer stopLower()
	transform := informers.WithTransform(syncer.Transform)
	since := func(began time.Time) float64 { return float64(time.Since(began).Microseconds()) / float64(n) }

	serving := func() float64 {
		s, stop := serve(b, connect(upper, transform), connect(lower, transform), validOptions())
		defer stop()
		timeIn := profile(b, func() {
			user, began := upper.Client("user"), time.Now()
			for i := range n {
				create(b, user, newClaim(fmt.Sprint("db", i)))
			}
			waitFor(func() bool { return s.Stats().Bound == n })
			f.elapsed = since(began)
		})
		f.ownTime = timeIn("-focus=tandem/(syncer/internal|assumecache|versioncache)", "-ignore=fakecluster") / float64(n)
		f.clustersTime = timeIn("-focus=fakecluster") / float64(n)
		// Each claim that had to wait has left a timer, and is looked at once more when its patience runs out.
		for reconciles := uint64(0); reconciles != s.Stats().Reconciles; time.Sleep(defaultPatience) {
			reconciles = s.Stats().Reconciles
		}
		return benchreport.Heap()
	}()

	benchreport.Heap() // Each start finds the garbage collected.
	watching := func() float64 {
		both, began := []syncer.Cluster{connect(upper, transform), connect(lower, transform)}, time.Now()
		var synced []func() bool
		for _, c := range both {
			synced = append(synced, c.Informers.Core().V1().PersistentVolumeClaims().Informer().HasSynced, c.Informers.Core().V1().PersistentVolumes().Informer().HasSynced)
		}
		defer runInformers(b, both...)()
		for _, hasSynced := range synced {
			waitFor(hasSynced)
		}
		f.informersSync = since(began)
		return benchreport.Heap()
	}()
	f.ownHeap = (serving - watching) / float64(n)

	benchreport.Heap()
	began := time.Now()
	s, stop := serve(b, connect(upper, transform), connect(lower, transform), validOptions())
	defer stop()
	f.ready = since(began)
	waitFor(func() bool { return s.Stats().Bound == n })
	f.restart = since(began)
	fmt.Printf("  ... %d claims in memory, each in µs or bytes: %+.0f\n", n, f)
	return f
}

// profile returns a function that gives the microseconds of processor time in the samples that pprof's filters select.
// The garbage collector's own goroutines belong to nobody.
func profile(b *testing.B, work func()) func(filters ...string) float64 {
	file, err := os.Create(filepath.Join(b.TempDir(), "profile"))
	must(b, err)
	must(b, pprof.StartCPUProfile(file))
	work()
	pprof.StopCPUProfile()
	must(b, file.Close())
	return func(filters ...string) float64 {
		args := slices.Concat([]string{"tool", "pprof", "-top", "-unit=us", "-nodefraction=0", "-nodecount=0"}, filters, []string{file.Name()})
		output, err := exec.CommandContext(b.Context(), "go", args...).CombinedOutput()
		match := regexp.MustCompile(`accounting for (\d+)us`).FindSubmatch(output)
		if err != nil || match == nil {
			b.Fatalf("go tool pprof: %v: %s", err, output)
		}
		microseconds, err := strconv.ParseFloat(string(match[1]), 64)
		must(b, err)
		return microseconds
	}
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
		addNode(t, upper, options.Nodes[0])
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
