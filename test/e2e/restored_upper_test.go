package e2e

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// startSpare starts a control plane for restoreInto.
func startSpare(t *testing.T) *site {
	cluster, err := harness.Start(t.Context(), harness.Options{Assets: harness.UpperAssets(), NoScheduler: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	return &site{Cluster: cluster}
}

func (f *fixture) backUpEtcd() harness.Snapshot {
	f.Helper()
	snapshot, err := upper.SnapshotEtcd(f.Context())
	f.must(err)
	return snapshot
}

// restoreInto makes a spare control plane a copy of the upper cluster. It leaves out the Leases of other tests, whose
// syncers would count as silent there.
func (f *fixture) restoreInto(spare *site, snapshot harness.Snapshot) side {
	f.Helper()
	f.must(spare.RestoreEtcd(f.Context(), snapshot))
	f.must(spare.Client.CoordinationV1().Leases(metav1.NamespacePublic).DeleteCollection(f.Context(), metav1.DeleteOptions{},
		metav1.ListOptions{LabelSelector: "tandem.internal/owner notin (" + f.id + "," + f.id + "-b)"}))
	var err error
	spare.syncer, _, err = spare.ServiceAccount(f.Context(), "tandem", "syncer")
	f.must(err)
	return side{f.T, spare, f.id}
}

// awaitVolumeOrRefusal waits until an unbound claim is Bound, or a syncer has said why it does not serve it.
func (s side) awaitVolumeOrRefusal(name string) {
	s.t.Helper()
	s.awaitClaim(name, "to get a volume or a refusal", func(c *pvc) bool {
		events, _ := s.events(name)
		return c.Spec.VolumeName != "" || slices.ContainsFunc(events, func(e corev1.Event) bool { return e.Reason == "RequestRefused" })
	})
}

// withoutFirstLease returns a config whose first request for a Lease fails.
func withoutFirstLease(config *rest.Config) *rest.Config {
	var failed atomic.Bool
	return intercept(config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.Contains(request.URL.Path, "/leases") && !failed.Swap(true) {
			return nil, errors.New("the test fails one request")
		}
		return next.RoundTrip(request)
	})
}

// In each case the backup shows the claim Pending, and its data is written afterwards, in the lower cluster of the fixture.
func TestClaimRestoredToBeforeItsVolumeGetsNoEmptyDiskFromAnotherLowerCluster(t *testing.T) {
	t.Parallel()
	spare := startSpare(t)
	setUpRestored := func(t *testing.T) (f *fixture, other syncer.Options, data file) {
		f = setUpAlone(t, classes{upper: waits})
		_, other = f.second()
		first, second := f.start(), f.startWith(upper.syncer, third.syncer, other)
		f.up.addClaim("db")
		snapshot := f.backUpEtcd()
		f.up.selectNode("db", f.id)
		f.down.awaitHolder("db")
		data = f.down.write("db")
		first.stop()
		second.stop()
		f.up = f.restoreInto(spare, snapshot)
		return f, other, data
	}
	assertHasData := func(f *fixture, r *running, data file) {
		f.Helper()
		if owner := f.up.volume(f.up.awaitBound("db").Spec.VolumeName).Labels["tandem.internal/owner"]; owner != f.id {
			f.Fatalf("the claim has an empty disk from %q, and its data is with %q", owner, f.id)
		}
		f.down.assertKeeps(r.lowerName(f.up, "db"), data)
	}

	t.Run("whose first heartbeat fails", func(t *testing.T) {
		f, other, data := setUpRestored(t)
		f.up.selectNode("db", other.Nodes[0])
		f.startWith(withoutFirstLease(spare.syncer), third.syncer, other)
		f.up.awaitVolumeOrRefusal("db")
		assertHasData(f, f.startWith(spare.syncer, lower.syncer, f.options), data)
	})

	t.Run("while the syncer with the data has yet to reach it", func(t *testing.T) {
		f, other, data := setUpRestored(t)
		var busy atomic.Bool
		busy.Store(true)
		f.startWith(spare.syncer, third.syncer, other)
		r := f.startWith(withoutNewVolumes(spare.syncer, &busy), lower.syncer, f.options)
		f.up.selectNode("db", other.Nodes[0])
		f.up.awaitVolumeOrRefusal("db")
		busy.Store(false)
		assertHasData(f, r, data)
	})

	t.Run("that had begun a disk for it", func(t *testing.T) {
		f := setUpAlone(t, classes{})
		below, other := f.second()
		other.Classes, f.options.Patience = map[string]string{f.id: f.id + "-slow"}, shortTurns
		below.addClass(f.id+"-slow", harness.Driver, param(harness.ParamHold, harness.HoldProvisioning))
		f.start().stop() // So the backup has its Lease.
		second := f.startWith(upper.syncer, third.syncer, other)
		f.up.addClaim("db")
		below.claim("db")
		snapshot := f.backUpEtcd()
		second.stop()
		first := f.start()
		f.down.awaitHolder("db")
		data := f.down.write("db")
		third.disks.Release(f.id + "-slow")
		below.awaitBound("db")
		first.stop()

		f.up = f.restoreInto(spare, snapshot)
		f.startWith(spare.syncer, third.syncer, other)
		f.up.awaitVolumeOrRefusal("db")
		assertHasData(f, f.startWith(spare.syncer, lower.syncer, f.options), data)
	})
}

func TestRestoreDrillDeletesNoLowerClaimOfTheOriginal(t *testing.T) {
	f := setUp(t, classes{})
	keeps := f.addClasses("keeps", classes{upper: retains})
	late := f.addClasses("late", classes{lower: waits})
	slow := f.addClasses("slow", classes{lower: param(harness.ParamHold, harness.HoldProvisioning)})
	t.Cleanup(func() { lower.disks.Release(slow) })
	r := f.start()
	_, data := f.provision("retained", ofClass(keeps))
	f.up.addClaim("diskless", ofClass(late))
	r.lowerName(f.up, "diskless")
	drill := f.restoreInto(startSpare(t), f.backUpEtcd())
	copied := f.startWith(drill.syncer, lower.syncer, f.options)
	drill.awaitVolumeEvent("stand-in.tandem.internal", "DestructionPaused", `"`+f.id+`" was restored`)

	f.up.addClaim("new", ofClass(slow))
	for _, name := range []string{"retained", "diskless"} {
		volume := drill.claim(name).Spec.VolumeName
		drill.deleteClaim(name)
		drill.awaitVolume(volume, "to be Released", func(v *pv) bool { return v.Status.Phase == corev1.VolumeReleased })
	}
	copied.awaitResyncs()
	none(t, "deletions by the copy", copied.below.Requests().Where(func(q harness.Request) bool { return q.Verb == "delete" }))
	if t.Failed() {
		return
	}
	lower.disks.Release(slow)
	f.up.awaitBound("new")
	r.lowerName(f.up, "diskless")
	f.down.assertKeeps(r.lowerName(f.up, "retained"), data)
}

func TestClaimThatIsCreatedAgainIsServedWhileDestructionIsPaused(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	volume, data := f.provision("db")
	r.stop()
	// A missing upper Lease is what a restore to before the syncer's first start leaves.
	f.must(upper.Client.CoordinationV1().Leases(metav1.NamespacePublic).DeleteCollection(t.Context(),
		metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "tandem.internal/owner=" + f.id}))
	r = f.start()
	f.up.deleteClaim("db")
	f.up.awaitVolumeEvent(volume, "RequestRefused", "was restored")

	f.up.addClaim("db")
	f.up.awaitBound("db")
	equal(t, "the new claim has the old disk", f.down.fileOf(r.lowerName(f.up, "db")).volume == data.volume, false)
	data.assertIntact()
}
