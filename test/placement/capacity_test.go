package placement

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestClaimGoesToAClusterThatCanMakeItsSize(t *testing.T) {
	f := setUp(t)
	small, silent := f.link(tracked, map[string]string{harness.ParamMaxSize: "4Gi"}), f.link(untracked, nil).start()
	small.setRoom(10 * gi)
	small.start().awaitRoom("4Gi", "20Gi")
	silent.awaitRoom(ample, ample)

	f.addClaim("large", sized("5Gi"))
	f.addPod("large", "large")
	f.awaitScheduled("large", silent)
	f.check("writes for the large claim to the small cluster", is(len(small.below.Requests().Writes()), 0))
	f.addClaim("fitting", sized("4Gi"))
	f.addPod("fitting", "fitting")
	f.awaitScheduled("fitting", small)
	small.awaitRoom("4Gi", "16Gi")
}

// awaitProbes waits until the syncer has asked the lower cluster twice more, after each of which it publishes.
func (l *link) awaitProbes() {
	l.f.Helper()
	probes := func() int {
		return len(l.below.Requests().LiveReads().Where(func(r harness.Request) bool { return r.Resource == "namespaces" }))
	}
	before := probes()
	l.f.await("three probes", func() error { return is(probes() >= before+3, true) })
}

func TestCapacityIsWrittenOnlyOnAChangeThatMatters(t *testing.T) {
	f := setUp(t)
	l := f.link(tracked, nil)
	l.options.Patience = shortPatience
	l.setRoom(100 * gi)
	l.start().awaitRoom("100Gi", "200Gi")

	l.above.Reset()
	l.setRoom(99 * gi)
	l.awaitProbes()
	l.stop()
	l.start().awaitProbes()
	f.check("writes after a small change and a restart", is(l.above.Requests().Writes().String(), harness.Requests{}.String()))

	l.setRoom(10 * gi)
	l.awaitRoom("10Gi", "20Gi")
}

func TestRefusedClaimComesBackAndKeepsNoOtherNamespaceAway(t *testing.T) {
	f := setUp(t)
	only := f.link(untracked, nil)
	only.options.Patience = shortPatience
	lift := only.start().setQuota()
	f.addPodWithClaims("db", "data")
	only.awaitRoom("0", "0")

	neighbour := f.in(upper.Namespace(t))
	neighbour.addPodWithClaims("db", "data")
	neighbour.awaitScheduled("db", only)
	f.check("the node of the pod without quota", is(f.pod("db").Spec.NodeName, ""))

	lift()
	f.awaitScheduled("db", only)
}

func TestRetireRemovesItsOwnCapacityAndPlaceholders(t *testing.T) {
	f := setUp(t)
	retired := f.link(untracked, held).start()
	staying := f.link(tracked, nil).start()
	defer untracked.disks.Release(f.id)
	f.addPodWithClaims("db", "data")
	retired.awaitPlaceholder()

	need(retired.Retire(f.Context(), syncer.RetireOptions{DryRun: true}))(f)
	f.check("capacities after a dry run", is(len(retired.published(f.id)), 1))
	need(retired.Retire(f.Context(), syncer.RetireOptions{}))(f)
	f.check("its capacities", is(len(retired.published(f.id)), 0))
	f.check("its placeholders", is(len(f.podsIn(untracked)), 0))
	f.check("the other syncer's capacities", is(len(staying.published(f.id)), 1))

	f.addPodWithClaims("later", "later")
	f.awaitScheduled("later", staying)
}

// This test runs alone, as it changes the upper cluster's one CSIDriver.
func TestPodsStaySchedulableAtEachStepOfAnUpgrade(t *testing.T) {
	f := setUpAlone(t)
	deploy := func(manifests ...string) {
		_, _, err := upper.Deploy(f.Context(), manifests...)
		f.must(err)
	}
	defer deploy("upper-capacity-on")
	need(upper.Client.StorageV1().CSIDrivers().Patch(f.Context(), syncer.StandInDriver, types.MergePatchType,
		[]byte(`{"spec":{"storageCapacity":false}}`), metav1.PatchOptions{}))(f)
	old := f.id + "-old"
	f.addClass(upper, old, syncer.Provisioner, nil)
	l := f.link(untracked, nil)
	l.serve(old, nil)
	schedule := func(step string) {
		t.Helper()
		f.addClaim(step+"-old", ofClass(old))
		f.addClaim(step + "-new")
		f.addPod(step, step+"-old", step+"-new")
		f.awaitScheduled(step, l)
	}

	upgraded := l.options
	l.options.Capacity, l.options.Placeholder = nil, nil
	l.start()
	deploy("upper", "upper-capacity")
	schedule("manifests")

	l.stop()
	l.options = upgraded
	l.start()
	schedule("publishing")

	deploy("upper-capacity-on")
	schedule("heeded")
	f.check("capacities of the class with the old provisioner", is(len(l.published(old)), 0))
}
