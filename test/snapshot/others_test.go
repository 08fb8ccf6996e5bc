package snapshot

// What the other contents of some data mean for the deletion of one.

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer"
)

// lateWatch delays the events of one kind. After an outage each watch reconnects after a backoff of its own.
type lateWatch struct {
	kind kind
	// until is closed when the events may pass.
	until atomic.Pointer[chan struct{}]
}

func (l *lateWatch) hold() (catchUp func()) {
	until := make(chan struct{})
	l.until.Store(&until)
	return func() { close(until) }
}

func (l *lateWatch) wrap(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return lateTransport{l, next} })
	return config
}

type lateTransport struct {
	*lateWatch
	next http.RoundTripper
}

func (t lateTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil && request.URL.Query().Has("watch") && strings.HasSuffix(request.URL.Path, "/"+t.kind.Resource) {
		response.Body = lateBody{response.Body, t.lateWatch, request.Context()}
	}
	return response, err
}

type lateBody struct {
	io.ReadCloser
	watch *lateWatch
	ctx   context.Context
}

func (b lateBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if until := b.watch.until.Load(); until != nil {
		select {
		case <-*until:
		case <-b.ctx.Done():
		}
	}
	return n, err
}

func TestDataStaysForASnapshotThatTheWatchHasNotShownYet(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	watch := &lateWatch{kind: snapshots}
	r := f.startWith(watch.wrap(upper.syncer), lower.syncer, f.options)
	monday := f.take()

	catchUp := watch.hold()
	// A tool that creates the snapshot first gives the content its UID. Otherwise the snapshot controller does, at once.
	second := f.up.create(snapshots, "second", "%s", snapshotSpec(f.id))
	f.up.create(contents, f.id, `"spec":{"driver":%q,"deletionPolicy":"Delete","source":{"snapshotHandle":%q},
		"volumeSnapshotRef":{"namespace":%q,"name":"second","uid":%q}}`, syncer.StandInDriver, monday.handle(), f.id, second.GetUID())
	f.up.startDeleting(snapshots, "monday")
	f.letTimePass()
	monday.assertIntact()

	catchUp()
	r.awaitStats(syncer.SnapshotStats{Ready: 1})
	f.up.assertRestores("second", "copy", f.down)
}

func TestRestoreNeverGetsAnEarlierSnapshotOfItsName(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	watch := &lateWatch{kind: snapshots}
	f.startWith(watch.wrap(upper.syncer), lower.syncer, f.options)
	monday := f.take()
	f.up.assertRestores("monday", "first", f.down)

	defer watch.hold()()
	f.up.setPolicy(monday.content.GetName(), "Retain")
	f.up.remove(snapshots, "monday")
	f.up.addClaim("second", from("monday"))
	f.up.awaitEvent("second", "WaitingForLowerCluster", "snapshot monday does not exist")
	f.down.awaitCount(claims, 2)
}

func TestDataStaysForARestoreThatTheWatchHasNotShownYet(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	watch := &lateWatch{kind: claims}
	f.startWith(watch.wrap(upper.syncer), lower.syncer, f.options)
	data := f.take()
	tool := f.toolFor(data)
	tool.backUp()
	tool.restoreSnapshot()
	f.up.assertRestores("restore", "restored", f.down)
	f.down.awaitCount(snapshots, 0)
	f.down.await(contents, data.lowerContent(), "to have no holder", func(o object) bool {
		return !strings.Contains(o.GetAnnotations()["tandem.internal/disk-record"], "holders")
	})

	catchUp := watch.hold()
	f.up.addClaim("again", from("restore"))
	tool.expire()
	await(t, "the expiry to wait or to end", func() (bool, error) {
		return data.destroyed() || f.up.in(metav1.NamespaceDefault).said(f.id+"-expiry", "no longer needs it"), nil
	}, func(decided bool) bool { return decided })
	data.assertIntact()

	catchUp()
	f.down.assertHolds("again", "before")
	data.awaitDestroyed()
}

// toolFor is a tool that talks to the upper cluster, whichever syncer serves that.
func (f *fixture) toolFor(monday taken) *tool {
	return &tool{
		fixture: f, front: f.up, driver: syncer.StandInDriver, meanwhile: func(requests func()) { requests() },
		content: monday.content, snapshot: f.up.get(snapshots, "monday"),
	}
}

func TestDataGoesThoughTheWatchStillShowsADeletedSnapshot(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	watch := &lateWatch{kind: snapshots}
	f.startWith(watch.wrap(upper.syncer), lower.syncer, f.options)
	monday := f.take()
	f.up.bringBack("export", monday.handle(), "Retain")
	f.up.assertRestores("export", "copy", f.down)

	catchUp := watch.hold()
	f.up.remove(snapshots, "export")
	f.up.startDeleting(snapshots, "monday")
	f.letTimePass()
	catchUp()
	monday.awaitDestroyed()
}

// A restored PVC has Velero's label, and a tool may copy a PVC's labels to its snapshots.
func TestSnapshotOfAPVCKeepsItsDataWhateverItsLabels(t *testing.T) {
	f := setUp(t, classes{retains: true}, classes{})
	f.start()
	monday := f.take()
	f.up.patch(snapshots, "monday", `{"metadata":{"labels":{"velero.io/restore-name":"last-year"}}}`)
	f.up.assertRestores("monday", "copy", f.down)

	f.up.bringBack("second", monday.handle(), "Delete")
	f.up.awaitReady("second")
	f.up.remove(snapshots, "second")
	monday.assertIntact()
}

// A content that is deleted under its snapshot stays Terminating until that snapshot goes.
func TestDeletedContentOfARestoreDoesNotKeepAnExpiredBackup(t *testing.T) {
	tool, data := setUpTool(t, "syncer")
	tool.backUp()
	tool.restoreSnapshot()
	tool.up.assertRestores("restore", "restored", tool.down)
	tool.down.awaitCount(snapshots, 0)
	tool.up.startDeleting(contents, tool.id+"-restore")
	tool.letTimePass()
	tool.expire()
	data.awaitDestroyed()
}

func TestSnapshotIsDeletedBesideOneWhoseContentIsTerminating(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.start()
	monday := f.take()
	second := f.up.bringBack("second", monday.handle(), "Retain")
	f.up.awaitReady("second")
	f.up.startDeleting(contents, second)
	f.up.remove(snapshots, "monday")
	monday.assertIntact()
}

// As a snapshot is deleted, the snapshot controller replaces its content's annotations with those in its cache.
func TestRetainedContentThatLostItsRecordStopsHoldingTheData(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	export := f.up.bringBack("export", monday.handle(), "Retain")
	f.up.awaitReady("export")
	r.stop()
	f.up.remove(snapshots, "export")
	f.up.patch(contents, export, `{"metadata":{"annotations":{"tandem.internal/record":null}}}`)

	f.start()
	f.up.startDeleting(snapshots, "monday")
	monday.awaitDestroyed()
}

func TestOrphansGivesNoCommandThatDestroysTheDataOfALiveSnapshot(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	second := f.up.bringBack("second", monday.handle(), "Retain")
	f.up.awaitReady("second")
	r.stop()
	f.up.remove(snapshots, "second")
	f.up.startDeleting(contents, second)
	f.up.patch(contents, second, `{"metadata":{"finalizers":null}}`)

	listing := f.runbook("The upper cluster is lost", listOrphans, commands(t), "OWNER="+f.id)
	if strings.Contains(listing, "kubectl delete volumesnapshotcontent "+monday.lowerContent()) {
		t.Errorf("snapshot monday is bound to the data that this destroys:\n%s", listing)
	}
}

func TestDataThatTheLastReleaseKeptForARestoreIsListed(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	old := f.startUnfilledRelease(upper, lower, f.id)
	data := f.take()
	tool := f.toolFor(data)
	tool.restoreSnapshot()
	f.up.assertRestores("restore", "restored", f.down)
	tool.retainAndDelete()
	f.up.awaitCount(contents, 1)
	old.Kill()

	f.start()
	tool.expire()
	f.up.in("ns-"+f.id).awaitCount(contents, 0)
	f.down.awaitCount(snapshots, 0)
	f.letTimePass()
	data.assertIntact()
	listing := f.runbook("The upper cluster is lost", listOrphans, commands(t), "OWNER="+f.id)
	if !strings.Contains(listing, data.lowerContent()) {
		t.Errorf("the data of the expired backup stays for good, and is not listed:\n%s", listing)
	}
}

// Neither syncer sees why the other cluster needs the data, so it stays.
func TestExpiredBackupStaysForItsRestoreInAnotherUpperCluster(t *testing.T) {
	tool, data := setUpTool(t, "syncer")
	tool.backUp()
	there := *tool
	there.front = tool.onThird(syncer.StandInDriver)
	must(t, third.AddNode(t.Context(), tool.id, nil))
	tool.startWith(third.syncer, lower.syncer, tool.options)
	there.restoreSnapshot()
	tool.expire()
	tool.letTimePass()

	there.front.assertRestores("restore", "restored", tool.down)
	tool.letTimePass()
	data.assertIntact()
	assertManualSays(t, "If the restore is in another upper cluster, the data stays")
}
