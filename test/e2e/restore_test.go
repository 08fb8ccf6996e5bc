package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestVolumeRestoredAheadOfItsClaimIsHeld(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ inSight, giveUp bool }{
		"seen and then restarted": {inSight: true}, "while down": {}, "and then deleted": {giveUp: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{})
			r := f.start()
			f.provision("bystander")
			volume, data := f.provision("db")
			r.awaitBound(2)
			r.stop()
			saved := f.up.backUp("db")
			f.abandon("db")

			if c.inSight {
				r = f.start()
				r.awaitOrphans(1)
			}
			f.up.restoreVolume(saved)
			f.up.awaitPhase(volume, corev1.VolumeReleased)
			if c.inSight {
				f.up.awaitVolumeEvent(volume, "Orphaned", "restored without its claim")
				r.stop()
			}
			r = f.start()
			r.awaitResyncs()
			f.down.assertKeeps("db", data)
			r.awaitOrphans(1)

			if c.giveUp {
				f.up.deleteVolume(volume)
				f.up.awaitNoVolume(volume)
				r.awaitResyncs()
				data.assertIntact()
				r.awaitOrphans(1)
				return
			}
			f.up.restoreClaim(saved)
			r.awaitBound(2)
			f.down.assertKeeps(r.lowerName(f.up, "db"), data)
			f.up.deleteClaim("db")
			data.awaitDestroyed()
		})
	}
}

// A process that is killed between making the upper volume and noting it below has given no pod the disk. So the
// volume's release decides, as it does for a claim that is deleted while its disk is being made.
func TestVolumeThatWasNeverNotedBelowIsGivenToNoPodAndGoesWithItsRelease(t *testing.T) {
	f := setUp(t, classes{})
	r := f.startWith(upper.syncer, intercept(lower.syncer, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == http.MethodPatch {
			return nil, errors.New("the test holds patches back")
		}
		return next.RoundTrip(request)
	}), f.options)
	f.up.addClaim("bystander")
	f.up.addClaim("db")
	f.up.awaitBound("bystander")
	volume, data := f.up.awaitBound("db").Spec.VolumeName, f.down.write("db")
	r.assertNotPrepared(f.up.newPod("app", "db"))
	r.stop()
	saved := f.up.backUp("db")
	f.abandon("db")
	f.up.restoreVolume(saved)
	f.up.awaitPhase(volume, corev1.VolumeReleased)

	r = f.start()
	data.awaitDestroyed()
	f.up.awaitNoVolume(volume)
	r.awaitBound(1)
	equal(t, "orphans", len(r.Orphans()), 0)
}

// rewound is one owner's claims in an upper cluster whose etcd is restored.
type rewound struct {
	*fixture
	r    *running
	data map[string]file
	// released is the volume that the snapshot shows Released.
	released string
}

// pendingInSnapshot are the claims that get their disks after the snapshot. Each is named for what follows the restore.
var pendingInSnapshot = []string{"untouched", "labelled", "deleted", "recreated", "moved"}

// It runs alone, because it takes the third cluster back in time. One syncer is restarted afterwards, as it should be,
// and the other runs on, with informers that are ahead of the cluster, until it notices.
func TestEtcdRestoreDestroysNoDisk(t *testing.T) {
	// Once a claim is bound again, deleting it rightly destroys its disk. So the edits come while it is still Pending.
	var keepPending atomic.Bool
	config := withoutNewVolumes(third.syncer, &keepPending)
	start := func(w *rewound) { w.r = w.startWith(config, lower.syncer, w.options) }
	restarted, runsOn := &rewound{}, &rewound{}
	both := []*rewound{restarted, runsOn}
	for _, w := range both {
		w.fixture, w.data = setUpAlone(t, classes{}), map[string]file{}
		w.up = w.anotherUpper(waits)
		w.must(third.AddNode(t.Context(), w.id, nil))
		start(w)
		w.beforeSnapshot()
	}
	snapshot, err := third.SnapshotEtcd(t.Context())
	restarted.must(err)
	for _, w := range both {
		w.rescue()
		start(w)
		w.afterSnapshot()
	}
	reached := restarted.up.advanceRevision()

	restarted.r.stop()
	runsOn.r.mayGiveUp = true
	keepPending.Store(true)
	restarted.must(third.RestoreEtcd(t.Context(), snapshot))
	for order := -1; order <= 0; {
		order, err = resourceversion.CompareResourceVersion(restarted.up.advanceRevision(), reached)
		restarted.must(err)
	}
	restarted.endQuarantine() // The disks have to survive without it.
	start(restarted)
	restarted.r.awaitResyncs()
	for _, w := range both {
		w.up.label("labelled", "db")
		w.up.deleteClaim("deleted")
		w.up.deleteClaim("recreated")
		w.up.addClaim("recreated", selectedFor(w.id))
		w.up.selectNode("moved", "another-node")
	}
	restarted.r.awaitResyncs()
	assertAllIntact(t, both)

	harness.Eventually(t, "the syncer that ran on to have stopped", func() error {
		if _, err := runsOn.r.PreparePod(t.Context(), runsOn.up.newPod("app")); !errors.Is(err, syncer.ErrStartAfresh) {
			return fmt.Errorf("PreparePod gave %w", err)
		}
		return nil
	})

	keepPending.Store(false)
	for _, w := range both {
		w.r.stop()
		w.endQuarantine()
		start(w)
	}
	for _, w := range both {
		for _, name := range []string{"untouched", "labelled"} {
			w.up.awaitBound(name)
			w.down.assertKeeps(w.r.lowerName(w.up, name), w.data[name])
		}
		w.up.awaitBound("recreated")
		equal(t, "a new claim has the old disk", w.down.fileOf(w.r.lowerName(w.up, "recreated")).volume == w.data["recreated"].volume, false)
		w.up.deleteClaim("labelled")
		w.data["labelled"].awaitDestroyed()
		delete(w.data, "labelled")
	}
	restarted.r.awaitResyncs()
	assertAllIntact(t, both)
}

// endQuarantine stands for the hour that a restored upper cluster waits. The syncer must be stopped.
func (f *fixture) endQuarantine() {
	f.must(f.down.Client.CoordinationV1().Leases(metav1.NamespacePublic).DeleteCollection(f.Context(),
		metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "tandem.internal/owner=" + f.id}))
}

// beforeSnapshot leaves the syncer stopped, with a volume that is Released and about to be deleted.
func (w *rewound) beforeSnapshot() {
	w.provision("bystander", selectedFor(w.id))
	var volume string
	volume, w.data["rescued"] = w.provision("doomed", selectedFor(w.id))
	w.r.awaitBound(2)
	w.r.stop()
	w.up.deleteClaim("doomed")
	w.released = w.up.awaitPhase(volume, corev1.VolumeReleased).Name
	for _, name := range pendingInSnapshot {
		w.up.addClaim(name)
	}
}

// rescue gives the Released volume to another claim. The restore will show it Released again.
func (w *rewound) rescue() {
	w.up.patchVolume(w.released, `{"spec":{"claimRef":null}}`)
	w.up.addClaim("rescued", toVolume(w.released))
	w.up.awaitBound("rescued")
}

func (w *rewound) afterSnapshot() {
	for _, name := range pendingInSnapshot {
		w.up.selectNode(name, w.id)
	}
	_, w.data["forgotten"] = w.provision("forgotten", selectedFor(w.id))
	for _, name := range pendingInSnapshot {
		w.data[name] = w.down.write(name)
	}
	w.down.assertHolds("rescued", w.data["rescued"])
	w.r.awaitBound(len(w.data) + 1)
	w.down.awaitPolicy(w.data["rescued"].volume, remove)
}

func assertAllIntact(t *testing.T, owners []*rewound) {
	t.Helper()
	var lost []error
	for _, w := range owners {
		for name, data := range w.data {
			if err := data.check(); err != nil {
				lost = append(lost, fmt.Errorf("claim %s/%s: %w", w.id, name, err))
			}
		}
	}
	if len(lost) > 0 {
		t.Fatal(errors.Join(lost...))
	}
}

// advanceRevision makes one write, and returns the cluster's revision.
func (s side) advanceRevision() string {
	s.t.Helper()
	filler, err := s.Client.CoreV1().ConfigMaps(s.namespace).Create(s.t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-"}}, metav1.CreateOptions{})
	s.must(err)
	return filler.ResourceVersion
}

// It runs alone, because it takes the third cluster back in time. No Lease shows the restore.
func TestRunNoticesARestoreWhoseRevisionHasCaughtUp(t *testing.T) {
	f := setUpAlone(t, classes{})
	f.up = f.anotherUpper(nil)
	proxy := third.Proxy(t)
	var holdBack atomic.Bool
	r := f.startWith(intercept(proxy.Config(third.syncer), func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if holdBack.Load() && strings.Contains(request.URL.Path, "/leases") {
			return nil, errors.New("the test holds the Leases back")
		}
		return next.RoundTrip(request)
	}), lower.syncer, f.options)
	r.mayGiveUp = true
	f.provision("db")
	holdBack.Store(true)
	snapshot, err := third.SnapshotEtcd(t.Context())
	f.must(err)
	f.provision("undone")
	reached := f.up.advanceRevision()
	proxy.Cut()
	f.must(third.RestoreEtcd(t.Context(), snapshot))
	for order := -1; order <= 0; {
		order, err = resourceversion.CompareResourceVersion(f.up.advanceRevision(), reached)
		f.must(err)
	}
	proxy.Restore()
	var changes int
	harness.Eventually(t, "Run to give up", func() error {
		changes++
		f.up.label("db", fmt.Sprint(changes)) // So the informer's newest claim is one that the cluster has.
		if _, err := r.PreparePod(t.Context(), f.up.newPod("app")); !errors.Is(err, syncer.ErrStartAfresh) {
			return fmt.Errorf("PreparePod gave %w", err)
		}
		return nil
	})
}
