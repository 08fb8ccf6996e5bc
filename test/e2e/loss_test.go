package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func (s side) awaitLost(volume string, lost bool) {
	s.t.Helper()
	s.awaitVolume(volume, fmt.Sprint("to have lost=", lost), func(v *pv) bool { return (v.Annotations["tandem.internal/lost"] != "") == lost })
}

func TestDiskLostBelowIsReportedAndNeverReplaced(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*fixture, string, file){
		"claim deleted": func(f *fixture, _ string, _ file) { f.down.deleteClaim("db") },
		"retained volume removed": func(f *fixture, volume string, data file) {
			f.up.setPolicy(volume, retain)
			f.down.awaitPolicy(data.volume, retain)
			f.down.forceOutVolume(data.volume)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{})
			f.options.DisableLowerFinalizer = true
			r := f.start()
			volume, data := f.provision("db")
			lose(f, volume, data)
			f.up.awaitEvent("db", "VolumeLost", "no empty disk is put in its place")
			f.up.awaitLost(volume, true)
			r.awaitPermanent(f.up.newPod("app", "db"), "its disk is lost")
			r.stop()

			r = f.start()
			r.await("the loss to be counted", func(s syncer.Stats) bool { return s.Lost == 1 })
			r.awaitResyncs()
			none(t, "writes after a restart", r.requests().Writes())
			none(t, "live reads after a restart", r.requests().LiveReads())
			equal(t, "disks made", lower.disks.Made(f.id), 1)
			f.up.deleteClaim("db")
			f.down.awaitNoClaim("db")
			if name == "claim deleted" {
				f.up.awaitNoVolume(volume)
			} else {
				f.up.awaitVolumeEvent(volume, "VolumeLost", "has the disk's driver and handle")
			}
		})
	}
}

func TestRetainedDiskIsBoundAgainAfterItsLowerClaimIsDeleted(t *testing.T) {
	f := setUp(t, classes{upper: retains})
	r := f.start()
	_, data := f.provision("db")
	f.down.awaitPolicy(data.volume, retain)
	f.down.deleteClaim("db")
	f.up.awaitEvent("db", "DeletedBelow", "is made again")
	f.down.assertHolds("db", data)
	r.awaitBound(1)
	equal(t, "disks made", lower.disks.Made(f.id), 1)
	r.assertQuiet()
}

func TestDiskThatWasNeverRecordedIsFoundByItsClaim(t *testing.T) {
	f := setUp(t, classes{lower: func(c *class) { waits(c); retains(c) }})
	f.options.DisableLowerFinalizer = true
	r := f.start()
	f.up.addClaim("db")
	f.up.awaitBound("db")
	r.stop()
	f.down.addPod(f.down.newPod("app", "db"), "")
	data := f.down.write("db")
	f.down.deletePod("app")
	f.down.deleteClaim("db")

	f.start()
	f.down.assertHolds("db", data)
}

func TestRetainedUpperVolumeOutlivesItsLowerVolume(t *testing.T) {
	f := setUp(t, classes{upper: retains})
	r := f.start()
	seen, seenData := f.provision("seen")
	unseen, unseenData := f.provision("unseen")
	f.up.deleteClaim("seen")
	f.up.deleteClaim("unseen")
	r.awaitRetained(2)
	f.down.forceOutVolume(seenData.volume)
	f.up.awaitLost(seen, true)

	// What merely is not there after a start may come back.
	r.stop()
	f.down.forceOutVolume(unseenData.volume)
	r = f.start()
	f.up.awaitLost(unseen, true)
	r.assertQuiet()
	equal(t, "deletion time", f.up.volume(unseen).DeletionTimestamp, nil)
}

// abandon removes a claim and its volume behind the syncer's back.
func (f *fixture) abandon(name string) {
	volume := f.up.claim(name).Spec.VolumeName
	f.up.deleteClaim(name)
	f.up.forceOutVolume(volume)
}

func TestOrphansAreReportedAndDeletedOnlyOnRequest(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	var volumes []string
	var data []file
	for i := range 5 {
		volume, file := f.provision(fmt.Sprint("db", i))
		volumes, data = append(volumes, volume), append(data, file)
	}
	r.stop()
	f.abandon("db0")
	f.abandon("db1")

	r = f.start()
	r.await("two orphans", func(s syncer.Stats) bool { return s.Orphans == 2 && s.Bound == 3 })
	f.up.awaitVolumeEvent(volumes[0], "Orphaned", f.id+"/db0")
	for _, orphan := range r.Orphans() {
		equal(t, "orphan's disk", orphan.LowerVolume, f.down.claim(orphan.LowerClaim.Name).Spec.VolumeName)
	}
	r.awaitResyncs()
	none(t, "writes", r.requests().Writes())
	r.stop()

	// Two of five are too many.
	f.options.DeleteOrphansAfter, f.options.OrphanInterval = 50*time.Millisecond, 50*time.Millisecond
	r = f.start()
	r.await("the brake", func(s syncer.Stats) bool { return s.Orphans == 2 && s.OrphanDeletionStopped })
	r.awaitResyncs()
	none(t, "writes", r.requests().Writes())

	// A claim that names the volume gets the disk back, which leaves one of five.
	f.up.addClaim("db1", toVolume(volumes[1]))
	data[0].awaitDestroyed()
	f.up.awaitVolumeEvent(volumes[0], "OrphanDeleted", f.id+"/db0")
	r.awaitBound(4)
	for _, file := range data[1:] {
		file.assertIntact()
	}
	if len(r.above.Requests().LiveReads().Where(func(q harness.Request) bool { return q.Name == volumes[0] })) == 0 {
		t.Error("the orphan was deleted without a live read")
	}
}

func TestOrphanWaitsOutItsGraceAndDoesNotBlockItsName(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	_, data := f.provision("db")
	r.stop()
	f.abandon("db")
	f.up.addClaim("db")

	f.options.DeleteOrphansAfter, f.options.MaxOrphanShare = time.Hour, 1
	r = f.start()
	f.up.awaitBound("db")
	name := r.preparePod(f.up.newPod("app", "db")).Spec.Volumes[0].PersistentVolumeClaim.ClaimName
	if f.down.fileOf(name).volume == data.volume {
		t.Error("the new claim got the orphan's disk")
	}
	r.assertQuiet()
	f.down.assertHolds("db", data)
}

func TestWrongUpperClusterDeletesNothingAndMakesNoEmptyDisk(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	_, db := f.provision("db")
	_, logs := f.provision("logs")
	r.stop()

	wrong := f.on(third)
	wrong.addClass(f.id, syncer.Provisioner, nil)
	wrong.addClaim("db")
	f.options.DeleteOrphansAfter, f.options.MaxOrphanShare = time.Millisecond, 1
	r = f.startWith(third.syncer, lower.syncer, f.options)
	r.await("two orphans", func(s syncer.Stats) bool { return s.Orphans == 2 })
	wrong.awaitEvent("db", "LowerNameTaken", "in another upper cluster")
	r.awaitResyncs()
	none(t, "writes", r.requests().Writes())
	r.stop()

	r = f.start()
	r.awaitBound(2)
	none(t, "writes on the right cluster", r.requests().Writes())
	db.assertIntact()
	logs.assertIntact()
}

func TestWrongLowerClusterDeletesNothingAndMakesNoEmptyDisk(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	bound, kept := f.provision("bound")
	released, doomed := f.provision("released")
	r.stop()
	f.up.deleteClaim("released")
	f.up.awaitPhase(released, corev1.VolumeReleased)

	wrong := f.on(third)
	wrong.addClass(f.id, harness.Driver, nil)
	r = f.startWith(upper.syncer, third.syncer, f.options)
	f.up.awaitEvent("bound", "VolumeLost", "another lower cluster")
	r.await("two lost volumes", func(s syncer.Stats) bool { return s.Lost == 2 })
	r.assertQuiet()
	none(t, "lower writes", r.below.Requests().Writes())
	none(t, "deletions", r.requests().Where(func(q harness.Request) bool { return q.Verb == "delete" }))
	r.stop()

	r = f.start()
	f.up.awaitLost(bound, false)
	f.up.awaitNoVolume(released)
	doomed.awaitDestroyed()
	r.awaitBound(1)
	kept.assertIntact()
}

// restored is an object's metadata as a backup tool creates it again.
func restored(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations, Finalizers: meta.Finalizers}
}

func TestRestoredUpperClusterFindsItsDisks(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	names := []string{"old-uid", "no-uid", "no-volume"}
	data := map[string]file{}
	for _, name := range names {
		_, data[name] = f.provision(name)
	}
	r.stop()

	// The volumes come back first, with the syncer running. The binder finds no claim for one, and calls it Released.
	again := f.on(third)
	again.addClass(f.id, syncer.Provisioner, nil)
	r = f.startWith(third.syncer, lower.syncer, f.options)
	for _, name := range names[:2] {
		backup := f.up.volume(f.up.claim(name).Spec.VolumeName)
		if name == "no-uid" {
			backup.Spec.ClaimRef.UID = ""
		}
		again.addVolume("", func(v *pv) { v.ObjectMeta, v.Spec = restored(backup.ObjectMeta), backup.Spec })
	}
	early := f.up.claim("old-uid").Spec.VolumeName
	again.awaitPhase(early, corev1.VolumeReleased)
	again.awaitVolumeEvent(early, "Orphaned", "restored without its claim")
	r.stop()
	r = f.startWith(third.syncer, lower.syncer, f.options) // It must not depend on what the first process saw.
	r.await("the volume to be held", func(s syncer.Stats) bool { return s.Orphans == 2 })

	for _, name := range names {
		backup := f.up.claim(name)
		again.addClaim(name, func(c *pvc) { c.ObjectMeta, c.Spec = restored(backup.ObjectMeta), backup.Spec })
	}
	r.awaitBound(3)
	for _, name := range names {
		f.down.assertHolds(name, data[name])
	}
	equal(t, "disks made", lower.disks.Made(f.id), 3)

	again.resize("no-uid", "2Gi")
	again.awaitCapacity("no-uid", "2Gi")

	// The first cluster is a holder too, until it releases the disk.
	again.deleteClaim("old-uid")
	again.awaitNoVolume(early)
	f.down.assertKeeps("old-uid", data["old-uid"])
	f.start()
	f.up.deleteClaim("old-uid")
	data["old-uid"].awaitDestroyed()
}

func TestUnreachableClusterDelaysAndThenConverges(t *testing.T) {
	t.Parallel()
	for _, cut := range []string{"upper", "lower"} {
		t.Run(cut, func(t *testing.T) {
			f := setUp(t, classes{})
			above, below := upper.Proxy(t), lower.Proxy(t)
			r := f.startWith(above.Config(upper.syncer), below.Config(lower.syncer), f.options)
			_, kept := f.provision("kept")
			leaving := f.up.in(upper.Namespace(t))
			leaving.addClaim("db", ofClass(f.id))
			volume := leaving.awaitBound("db").Spec.VolumeName
			doomed := f.down.in(leaving.namespace).write("db")
			r.awaitBound(2)

			proxy := map[string]*harness.Proxy{"upper": above, "lower": below}[cut]
			proxy.Cut()
			f.up.addClaim("new")
			f.must(upper.Client.CoreV1().Namespaces().Delete(t.Context(), leaving.namespace, metav1.DeleteOptions{}))
			harness.Eventually(t, "the namespace to go", func() error {
				return absent(upper.Client.CoreV1().Namespaces().Get(t.Context(), leaving.namespace, metav1.GetOptions{}))
			})
			if cut == "lower" {
				f.up.awaitEvent("new", "RequestFailed", "retried")
			}
			f.up.awaitPhase(volume, corev1.VolumeReleased)
			doomed.assertIntact()

			proxy.Restore()
			f.up.awaitBound("new")
			f.up.awaitNoVolume(volume)
			doomed.awaitDestroyed()
			kept.assertIntact()
			equal(t, "disks made", lower.disks.Made(f.id), 2)
		})
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestDeletionDuringAWatchGapArrivesAsATombstone(t *testing.T) {
	f := setUp(t, classes{})
	proxy := upper.Proxy(t)
	config := proxy.Config(upper.syncer)
	// While expired is set, the server seems to have forgotten the version that the watch of claims resumes from.
	var expired atomic.Bool
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(request *http.Request) (*http.Response, error) {
			query := request.URL.Query()
			if expired.Load() && strings.HasSuffix(request.URL.Path, "claims") && query.Has("watch") && !query.Has("sendInitialEvents") {
				return &http.Response{StatusCode: http.StatusGone, Header: http.Header{}, Body: http.NoBody, Request: request}, nil
			}
			return next.RoundTrip(request)
		})
	})
	up := f.connect(config)
	var tombstones atomic.Int32
	_, err := up.Informers.Core().V1().PersistentVolumeClaims().TypedInformer().AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*pvc]{
		DeleteFunc: func(gone cache.DeletedObject[*pvc]) {
			if gone.FinalStateUnknown != nil && gone.GetNamespace() == f.id {
				tombstones.Add(1)
			}
		},
	})
	f.must(err)
	r := &running{t: t}
	r.launch(f, up, f.connect(lower.syncer), f.options, up.Informers)
	volume, data := f.provision("db")
	r.awaitBound(1)

	expired.Store(true)
	proxy.Cut()
	f.up.deleteClaim("db")
	proxy.Restore()
	await(f.up, "the tombstone", func() (int32, error) { return tombstones.Load(), nil }, func(n int32) bool { return n == 1 })
	expired.Store(false)
	f.up.awaitNoVolume(volume)
	data.awaitDestroyed()
}
