package snapshot

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/test/harness"
)

// life lets a syncer make one write. That one's answer is lost, and no request follows it.
type life struct {
	mu    sync.Mutex
	ended chan struct{}
}

type mortalTransport struct {
	*life
	next http.RoundTripper
}

var errDead = errors.New("the process is dead")

func (l *life) wrap(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return mortalTransport{l, next} })
	return config
}

func (t mortalTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || strings.Contains(request.URL.Path, "/events") || strings.Contains(request.URL.Path, "/leases") {
		return t.next.RoundTrip(request)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.ended:
		return nil, errDead
	default:
	}
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode >= http.StatusBadRequest {
		return response, err
	}
	close(t.ended)
	return nil, errors.Join(errDead, response.Body.Close())
}

// startDying runs one syncer after another, each until its first write, and records their requests.
func (f *fixture) startDying() *running {
	r := &running{t: f.T}
	ctx, cancel := context.WithCancel(context.Background())
	var lives sync.WaitGroup
	lives.Go(func() {
		for ctx.Err() == nil {
			l := &life{ended: make(chan struct{})}
			_, stop, err := launch(f.T, l.wrap(r.recorder.Wrap(upper.syncer)), l.wrap(r.recorder.Wrap(lower.syncer)), f.options)
			if err != nil {
				f.Error(err)
				return
			}
			select {
			case <-l.ended:
			case <-ctx.Done():
			}
			stop()
		}
	})
	r.stop = func() { cancel(); lives.Wait() }
	f.Cleanup(func() {
		if r.stop(); f.Failed() {
			f.Log(r.recorder.Requests().Writes())
		}
	})
	return r
}

// assertDiedAfter takes the verbs of the accepted writes to snapshots and contents since the last call.
func (r *running) assertDiedAfter(flow, want string) {
	r.t.Helper()
	var verbs []string
	for _, write := range r.snapshotWrites().Where(func(r harness.Request) bool { return r.Code < http.StatusBadRequest }) {
		verbs = append(verbs, write.Verb)
	}
	// A stock program's stale write may have to be mended, which adds patches.
	if got := strings.Join(verbs, " "); !regexp.MustCompile("^(patch )*" + strings.ReplaceAll(want, " ", " (patch )*") + "( patch)*$").MatchString(got) {
		r.t.Errorf("%s: the writes were %q, and not %q", flow, got, want)
	}
	r.recorder.Reset()
}

func TestSyncerDiesAfterEachWriteOfTakeRestoreAndDelete(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.startDying()
	monday := f.take()
	r.assertDiedAfter("take", "patch create patch patch patch")
	f.up.assertRestores("monday", "copy", f.down)
	equal(t, "snapshots in the storage system", len(lower.storage.Snapshots(f.id)), 1)

	f.up.remove(snapshots, "monday")
	monday.awaitDestroyed()
	f.awaitNothingLeft()
	r.assertDiedAfter("delete", "delete patch delete patch")
}

func TestSyncerDiesAfterEachWriteOfRetainAndBringBack(t *testing.T) {
	f := setUp(t, classes{retains: true}, classes{})
	first := f.start()
	monday := f.take()
	first.stop()
	r := f.startDying()
	f.up.remove(snapshots, "monday")
	f.up.remove(contents, monday.content.GetName())
	monday.assertIntact()
	r.assertDiedAfter("retain", "delete patch patch")

	f.up.bringBack("back", monday.handle(), "Delete")
	f.up.awaitReady("back")
	f.down.awaitReady(f.down.awaitCount(snapshots, 1)[0].GetName())
	r.assertDiedAfter("bring back", "patch patch patch create create")
	f.down.remove(snapshots, f.down.list(snapshots)[0].GetName())
	f.down.awaitReady(f.down.awaitCount(snapshots, 1)[0].GetName())
	f.up.assertRestores("back", "copy", f.down)
	r.assertDiedAfter("deleted below", "delete create create")

	f.up.remove(snapshots, "back")
	monday.awaitDestroyed()
	f.awaitNothingLeft()
	r.assertDiedAfter("delete", "delete delete patch delete patch")
}
