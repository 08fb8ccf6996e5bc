package move_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer/move"
)

// steps are the kinds of write in a move, in order. Those to the two lower clusters may overtake each other.
var steps = []string{
	"upper POST leases Begun",
	"upper PATCH persistentvolumeclaims/db moving",
	"upper POST persistentvolumeclaims",
	"upper PUT leases Begun newLower",
	"east POST pods readOnly",
	"west POST pods",
	"upper PUT leases Claimed newLower",
	"west DELETE pods",
	"west POST pods readOnly",
	"east DELETE pods",
	verified,
	"upper PATCH persistentvolumes policy-before-move Delete Retain",
	"upper PATCH persistentvolumes Retain",
	"upper DELETE persistentvolumeclaims",
	"upper PATCH persistentvolumes claimRef",
	deleteClaim,
	createClaim,
	"upper PATCH persistentvolumes moved-from Delete",
	"upper PATCH persistentvolumes policy-before-move",
	"upper DELETE leases",
}

const (
	verified    = "upper PUT leases Verified newLower volumeName"
	deleteClaim = "upper DELETE persistentvolumeclaims/db"
	createClaim = "upper POST persistentvolumeclaims volumeName"
)

var (
	resourceInPath = regexp.MustCompile(`leases|pods|persistentvolumes|persistentvolumeclaims(/data-db-0)?`)
	telling        = regexp.MustCompile(`\b(Begun|Claimed|Verified|aborting|newLower|volumeName|moving|readOnly|policy-before-move|` +
		`moved-from|Retain|Delete|claimRef)\b`)
)

// killer lets a write reach its server, and then ends the process: it gets no answer, and sends nothing more.
type killer struct {
	// after is asked about each write that has succeeded.
	after func(step string) bool

	mu     sync.Mutex
	killed bool
	stop   func()
}

var errKilled = errors.New("killed")

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) { return t(req) }

func (k *killer) config(s *site, config *rest.Config) *rest.Config {
	config.ContentType = runtime.ContentTypeJSON
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(req *http.Request) (*http.Response, error) {
			step := stepOf(s, req)
			k.mu.Lock()
			if k.killed {
				k.mu.Unlock()
				return nil, errKilled
			} else if step == "" {
				k.mu.Unlock()
				return next.RoundTrip(req)
			}
			defer k.mu.Unlock()
			answer, err := next.RoundTrip(req)
			if k.killed = err == nil && answer.StatusCode < http.StatusMultipleChoices && k.after(step); k.killed {
				k.stop()
				return nil, errors.Join(errKilled, answer.Body.Close())
			}
			return answer, err
		})
	})
	return config
}

// stepOf names a write by the telling words in it. A renewal of the Lease has the name of the write before it.
func stepOf(s *site, req *http.Request) string {
	resource := strings.Replace(resourceInPath.FindString(req.URL.Path), db, "db", 1)
	if req.Method == http.MethodGet || strings.HasSuffix(req.URL.Path, "/exec") || resource == "" || req.URL.Query().Has("dryRun") {
		return ""
	}
	body, _ := io.ReadAll(req.Body)
	req.Body = io.NopCloser(bytes.NewReader(body))
	words := telling.FindAllString(string(body), -1)
	step := strings.Join(slices.Concat([]string{s.name, req.Method, resource}, words), " ")
	if step == "upper PUT leases Begun" {
		return steps[0]
	}
	return step
}

// call is Move or Abort.
type call func(context.Context, *move.Mover) (move.Result, error)

func (f *fixture) moving(ctx context.Context, m *move.Mover) (move.Result, error) {
	return m.Move(ctx, f.name(db), "west")
}

func (f *fixture) aborting(ctx context.Context, m *move.Mover) (move.Result, error) {
	return m.Abort(ctx, f.name(db))
}

// kill makes a call that may be killed, and then lets its Lease expire.
func (f *fixture) kill(c call, h hooks, after func(step string) bool) (result move.Result, killed bool, err error) {
	ctx, stop := context.WithCancel(f.ctx)
	defer stop()
	k := &killer{after: after, stop: stop}
	own := h.config
	h.config = func(s *site, config *rest.Config) *rest.Config {
		if own != nil {
			config = own(s, config)
		}
		return k.config(s, config)
	}
	result, err = c(ctx, f.mover(h))
	f.expireLease()
	return result, k.killed, err
}

func (f *fixture) expireLease() {
	leases := upper.Client.CoordinationV1().Leases(f.namespace)
	all, err := leases.List(f.ctx, metav1.ListOptions{})
	f.must(err)
	for _, lease := range all.Items {
		patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().Add(-time.Minute).Format(metav1.RFC3339Micro))
		_, err := leases.Patch(f.ctx, lease.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		f.must(err)
	}
}

func (f *fixture) killAfter(step string, h hooks) {
	f.Helper()
	if _, killed, err := f.kill(f.moving, h, func(done string) bool { return done == step }); !killed {
		f.Fatalf("the move ended before %q, with error %v", step, err)
	}
}

// killAtEachStep repeats a call until it ends, and kills it after each step that it has not taken before.
func (f *fixture) killAtEachStep(c call, was original) (result move.Result, taken []string, err error) {
	f.Helper()
	for killed := true; killed; {
		result, killed, err = f.kill(c, hooks{}, func(step string) bool {
			isNew := !slices.Contains(taken, step)
			if isNew {
				taken = append(taken, step)
			}
			return isNew
		})
		f.assertOldDiskIntact(was)
		f.assertNoEmptyDiskPossible()
	}
	return result, taken, err
}

// assertNoEmptyDiskPossible checks that some volume is bound to the claim, or waits for one of its name.
func (f *fixture) assertNoEmptyDiskPossible() {
	f.Helper()
	volumes, err := upper.Client.CoreV1().PersistentVolumes().List(f.ctx, metav1.ListOptions{})
	f.must(err)
	claim, err := upper.Client.CoreV1().PersistentVolumeClaims(f.namespace).Get(f.ctx, db, metav1.GetOptions{})
	if err == nil && claim.DeletionTimestamp == nil && claim.Spec.VolumeName != "" {
		return
	}
	for _, volume := range volumes.Items {
		if ref := volume.Spec.ClaimRef; ref != nil && ref.Namespace == f.namespace && ref.Name == db && ref.UID == "" {
			return
		}
	}
	f.Fatal("the claim is gone, and no volume is reserved for it")
}

func TestMoveThatIsKilledAfterEachStepIsFinishedByTheSameCall(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	result, taken, err := f.killAtEachStep(f.moving, was)
	f.must(err)
	f.assertMoved(was, result)
	equal(t, "disks made in west", west.disks.Made(f.namespace), 1)
	slices.Sort(taken)
	equal(t, "the steps", strings.Join(taken, "\n"), strings.Join(slices.Sorted(slices.Values(steps)), "\n"))
}

// The abort is itself killed after each of its steps.
func TestMoveThatIsKilledAfterAnyStepIsUndoneOrElseFinishedByAbort(t *testing.T) {
	t.Parallel()
	for i, step := range steps {
		t.Run(step, func(t *testing.T) {
			f := setUp(t)
			was := f.seedSmall([]string{"waits", "immediate"}[i%2])
			f.killAfter(step, hooks{})
			result, _, err := f.killAtEachStep(f.aborting, was)
			f.must(err)
			if i < slices.Index(steps, createClaim) {
				equal(t, "the result", result, move.Result{Owner: "east"})
				f.assertUndone(was)
				return
			}
			equal(t, "the owner", result.Owner, "west")
			result, err = f.move(hooks{})
			f.must(err)
			f.assertMoved(was, result)
		})
	}
}

func TestSecondMoveIsRefusedWhileTheFirstRuns(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("retains")
	result, err := f.move(on(move.Copying, func() {
		second := f.mover(hooks{})
		_, err := f.moving(f.ctx, second)
		f.refused(err, "another process", "is moving claim")
		_, err = f.aborting(f.ctx, second)
		f.refused(err, "another process", "is moving claim")
		_, err = second.Move(f.ctx, f.name(db), "north")
		f.refused(err, `on its way to "west"`)
	}))
	f.must(err)
	f.assertMoved(was, result)
}

// The first process is about to empty the new disk, as a laptop might be when its lid is closed.
func TestProcessThatWakesUpAfterItsMoveWasFinishedChangesNothing(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	var asleep sync.RWMutex
	var result move.Result
	h := on(move.Copying, func() {
		asleep.Lock()
		defer asleep.Unlock()
		f.expireLease()
		var err error
		result, err = f.move(hooks{})
		f.must(err)
		dir := f.diskOf(db, west)
		equal(t, "the files", f.filesIn(west, dir), was.files)
		f.onNode(west, dir, "echo later >rows")
	})
	h.config = func(_ *site, config *rest.Config) *rest.Config {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return transport(func(req *http.Request) (*http.Response, error) {
				asleep.RLock()
				defer asleep.RUnlock()
				return next.RoundTrip(req)
			})
		})
		return config
	}
	_, err := f.move(h)
	f.refused(err, "another process has taken over")
	equal(t, "the owner", result.Owner, "west")
	equal(t, "what was written after the move", f.onNode(west, f.diskOf(db, west), "cat rows"), "later\n")
	f.awaitTidy(1)
}
