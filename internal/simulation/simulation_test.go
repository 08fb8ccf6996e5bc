// Package simulation runs real syncers against clusters in memory, with users, strangers and faults drawn from a seed,
// and checks the syncer's promises after every change. Each seed also has a theme, such as restores or a chain.
//
//	go test ./internal/simulation                       300 seeds
//	TANDEM_SEEDS=10000 go test ./internal/simulation    more
//	TANDEM_THEME=chain go test ./internal/simulation    only seeds with that theme
//	TANDEM_KEEP_GOING=1 go test ./internal/simulation   on past the first seed that fails
//	TANDEM_SEED=17 go test -v ./internal/simulation     one, with all its steps
//	TANDEM_WITHOUT=forced go test ./internal/simulation without one of the checks' excuses
//
// One goroutine decides each step: which request reaches its cluster, which answer or watch event reaches its syncer,
// which controller acts and when time passes. All that a seed leaves open is how a syncer's goroutines interleave
// between two steps, so a seed nearly always repeats itself, and a failure prints the steps that it did take.
package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// With soakSeeds or more, each excuse must be needed too.
const defaultSeeds, soakSeeds = 300, 10_000

// expected is what must happen at least once in defaultSeeds seeds, or the checks have had nothing to check.
var expected = []string{
	"crash after a write", "crash", "answer lost", "answer late", "conflict", "throttled", "server error", "lag", "relist",
	"outage", "start from a stale list", "start against an empty cluster", "start against a wiped cluster",
	"bound: Immediate on Immediate", "bound: Immediate on WaitForFirstConsumer",
	"bound: WaitForFirstConsumer on Immediate", "bound: WaitForFirstConsumer on WaitForFirstConsumer",
	"claim recreated", "claim resized", "claim moved", "claim handed back", "claim placed again", "volume deleted first",
	"Retain passed down", "Retain undone", "Retain shown upstairs", "disk bound again", "data read through a later claim",
	"data read after a deletion below", "disk destroyed with its claim", "disk destroyed by force", "loss reported",
	"withdrawn: claim deleted", "withdrawn: claim moved", "withdrawn: name lost", "event LowerNameTaken",
	"orphaned claim reported", "orphaned disk reported", "orphan deleted", "orphan deletion stopped", "retained disk left",
	"pod refused for good", "quiet restart", "released volume held", "orphan deleted by a stranger",
	"clone read", "data read through a chain", "disk destroyed through a chain", "data read through a projection", "projection removed",
	"volume restored ahead of its claim", "data read after: backups", "data read through a second upper cluster", "event SharedDisk",
	"data read after: upper-etcd", "etcd restored: lower-east", "lower objects restored", "restore noticed", "data read after: migration", "retired",
	"reinstated", "data read through an offer", "event OfferRefused",
	"snapshot taken", "snapshot restored", "snapshot read", "snapshot destroyed", "kept snapshot listed", "holders overwritten",
	"disk made for a placeholder", "placeholder unschedulable", "pod with two claims", "claim steered", "claim settled", "claim taken over",
	"finished for a deleted claim", "capacity published", "event LowerClusterUnreachable", "event PlaceholderFailed",
}

func TestMain(m *testing.M) {
	// One default handler sleeps from the bubble's clock until the real one, which is for decades.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	first, stride, count := 1, 1, fromEnv(t, "TANDEM_SEEDS", defaultSeeds)
	if seed := fromEnv(t, "TANDEM_SEED", 0); seed != 0 {
		first, count = seed, 1
	} else if only := theme(os.Getenv("TANDEM_THEME")); only != "" {
		if first, stride = slices.Index(themes, only), len(themes); first < 0 {
			t.Fatalf("TANDEM_THEME is %q: set it to one of %s", only, themes)
		}
		first = cmp.Or(first, stride)
	}
	keepGoing := os.Getenv("TANDEM_KEEP_GOING") != ""
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // The live heap is tiny, so the default collects all the time.
	var (
		mu       sync.Mutex
		happened = map[string]int{}
		used     = usedIn{}
		taken    atomic.Int64
		workers  sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := int(taken.Add(1)); i <= count && (keepGoing || !t.Failed()); i = int(taken.Add(1)) {
				seed := first + (i-1)*stride
				counts := runSeed(t, seed, count == 1)
				mu.Lock()
				used.note(seed, counts)
				for what, n := range counts {
					happened[what] += n
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	if t.Failed() && !keepGoing || count < defaultSeeds || stride > 1 {
		return
	}
	for _, what := range slices.Sorted(maps.Keys(happened)) {
		t.Logf("%8d %s", happened[what], what)
	}
	for _, theme := range themes {
		if happened["placement with "+string(theme)] == 0 {
			t.Errorf("no seed had placement with theme %s", theme)
		}
	}
	for _, what := range expected {
		if happened[what] == 0 {
			t.Errorf("%q never happened in %d seeds", what, count)
		}
	}
	if count >= soakSeeds {
		used.audit(t)
	}
}

func runSeed(t *testing.T, seed int, alone bool) (happened map[string]int) {
	t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
		s := simulate(t, seed, excuse(os.Getenv("TANDEM_WITHOUT")))
		happened = s.happened
		steps := func() string {
			var all strings.Builder
			for _, line := range s.steps {
				all.WriteString(uids.ReplaceAllString(line(), "$1") + "\n")
			}
			return all.String()
		}
		if s.failure != "" {
			t.Errorf("steps:\n%s\nseed %d broke a promise: %s\nrepeat it with TANDEM_SEED=%[2]d go test ./internal/simulation",
				steps(), seed, uids.ReplaceAllString(s.failure, "$1"))
		} else if alone {
			t.Logf("steps:\n%s", steps())
		}
	})
	return happened
}

func simulate(t *testing.T, seed int, without excuse) (s *sim) {
	synctest.Test(t, func(t *testing.T) {
		s = newSim(t.Context(), seed)
		s.without = without
		s.run()
	})
	return s
}

// uids matches a UID, of which the steps show only the start.
var uids = regexp.MustCompile(`([0-9a-f]{6})[0-9a-f]{2}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

func fromEnv(t *testing.T, name string, otherwise int) int {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		t.Fatalf("%s is %q: set it to a positive number", name, text)
	}
	return n
}

// logf adds to the steps, which are formatted only if they are printed. Only the driver's goroutine may call it.
func (s *sim) logf(format string, args ...any) {
	if s.failure == "" {
		step := s.step
		s.steps = append(s.steps, func() string { return fmt.Sprintf("%5d ", step) + fmt.Sprintf(format, args...) })
	}
}

// failf ends the seed at the first broken promise.
func (s *sim) failf(format string, args ...any) {
	if s.failure == "" {
		s.failure = fmt.Sprintf(format, args...)
	}
}

func (s *sim) count(what string) { s.happened[what]++ }
