package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestPodGetsALowerDiskAtTheStatedCost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		classes
		writes int
	}{
		"neither waits": {classes{}, 4},
		"upper waits":   {classes{upper: waits}, 3},
		"lower waits":   {classes{lower: waits}, 6},
		"both wait":     {classes{waits, waits}, 5},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, c.classes)
			r := f.start()
			claim := f.up.addClaim("db")
			history, err := f.up.claims().Watch(t.Context(), metav1.ListOptions{ResourceVersion: claim.ResourceVersion})
			f.must(err)
			defer history.Stop()

			f.up.addPod(f.up.newPod("app", "db"), f.id)
			pod := f.up.awaitScheduled("app")
			equal(t, "upper node", pod.Spec.NodeName, f.id)
			r.awaitBound(1)
			f.down.addPod(r.preparePod(pod), "")
			equal(t, "lower node", f.down.awaitScheduled("app").Spec.NodeName, lowerNode)
			data := f.down.write("db")
			volume := f.up.awaitVolume("pvc-"+string(claim.UID), "to record its disk", func(v *pv) bool {
				return strings.Contains(v.Annotations["tandem.internal/record"], data.volume)
			})
			equal(t, "driver", volume.Spec.CSI.Driver, "stand-in.tandem.internal")
			equal(t, "provisioner", volume.Annotations["pv.kubernetes.io/provisioned-by"], syncer.Provisioner)
			r.awaitBound(1)
			r.awaitResyncs()

			equal(t, "writes", len(r.requests().Writes()), c.writes)
			none(t, "refused requests", r.requests().Refused())
			reads := r.above.Requests().LiveReads()
			if len(reads) != 1 || reads[0].Resource != "persistentvolumeclaims" {
				t.Errorf("want PreparePod's one read of the claim, got:%s", reads)
			}
			none(t, "lower live reads", r.below.Requests().LiveReads().Where(func(q harness.Request) bool { return q.Resource != "pods" }))
			if events := r.requests().Events(); len(events) > 2 {
				t.Errorf("more than two Events:\n%s", events)
			}
			stats := r.Stats()
			if stats.Binds != 1 || stats.BindTime <= 0 || stats.Writes != uint64(c.writes) || stats.Reads != 2 || stats.Errors != 0 {
				t.Errorf("stats disagree with the requests: %+v", stats)
			}
			f.up.patchClaim("db", `{"metadata":{"annotations":{"volume.kubernetes.io/end":"true"}}}`)
			for event := range history.ResultChan() {
				if c := event.Object.(*pvc); c.Status.Phase == corev1.ClaimLost {
					t.Error("the claim passed through Lost")
				} else if c.Annotations["volume.kubernetes.io/end"] != "" {
					break
				}
			}

			r.stop()
			again := f.start()
			again.awaitBound(1)
			again.awaitResyncs()
			none(t, "requests after a restart", again.requests().Where(notInformer))
		})
	}
}

func TestClaimIsReleasedAtTheStatedCost(t *testing.T) {
	t.Parallel()
	for policy, writes := range map[corev1.PersistentVolumeReclaimPolicy]int{remove: 4, retain: 3} {
		t.Run(string(policy), func(t *testing.T) {
			f := setUp(t, classes{upper: func(c *class) { c.ReclaimPolicy = &policy }})
			r := f.start()
			volume, data := f.provision("db")
			f.down.awaitPolicy(data.volume, policy)
			r.awaitBound(1)
			r.above.Reset()
			r.below.Reset()

			f.up.deleteClaim("db")
			if f.down.awaitNoClaim("db"); policy == remove {
				f.up.awaitNoVolume(volume)
			} else {
				r.awaitRetained(1)
				r.assertQuiet()
			}
			// A write that loses a race with the cluster's own controllers is refused, and made again.
			accepted := r.requests().Writes().Where(func(q harness.Request) bool { return q.Code != http.StatusConflict })
			if len(accepted) != writes {
				t.Errorf("%d writes, want %d:%s", len(accepted), writes, accepted)
			}
			t.Logf("%d conflicts, %d live reads", len(r.requests().Writes())-len(accepted), len(r.requests().LiveReads()))
		})
	}
}

func TestPodsLandOnlyOnTheVirtualNodes(t *testing.T) {
	f := setUp(t, classes{})
	// A node's hostname label need not be its name.
	_, err := upper.Client.CoreV1().Nodes().Patch(t.Context(), f.id, types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"kubernetes.io/hostname":"h-`+f.id+`"}}}`), metav1.PatchOptions{})
	f.must(err)
	f.must(upper.AddNode(t.Context(), f.id+"-real", nil))
	f.start()
	f.provision("db")

	f.up.addPod(f.up.newPod("elsewhere", "db"), f.id+"-real")
	f.up.addPod(f.up.newPod("anywhere", "db"), "")
	equal(t, "node", f.up.awaitScheduled("anywhere").Spec.NodeName, f.id)
	f.up.awaitPod("elsewhere", "to be turned down for the volume's affinity", func(p *corev1.Pod) bool {
		return len(p.Status.Conditions) > 0 && p.Status.Conditions[0].Reason == corev1.PodReasonUnschedulable &&
			strings.Contains(p.Status.Conditions[0].Message, "affinity")
	})
	f.up.deletePod("elsewhere")
	// Without the volume, the same pod does land there.
	f.up.addPod(f.up.newPod("control"), f.id+"-real")
	f.up.awaitScheduled("control")
}

func TestStrangersLowerClaimIsNeverTouched(t *testing.T) {
	f := setUp(t, classes{})
	f.down.addClaim("db")
	data, before := f.down.write("db"), f.down.claim("db")
	r := f.start()

	f.up.addClaim("db")
	f.up.awaitEvent("db", "LowerNameTaken", `already exists and is not owned by "`+f.id+`"`)
	r.awaitResyncs()
	equal(t, "phase", f.up.claim("db").Status.Phase, corev1.ClaimPending)
	event := f.up.awaitEvent("db", "LowerNameTaken", "")
	equal(t, "kind of Event", event.Type, corev1.EventTypeWarning)
	equal(t, "times reported", event.Count, 1)
	f.up.deleteClaim("db")
	r.await("the claim to be forgotten", func(s syncer.Stats) bool { return s.Pending == 0 })
	equal(t, "version of the stranger's claim", f.down.claim("db").ResourceVersion, before.ResourceVersion)
	none(t, "writes", r.requests().Writes())
	data.assertIntact()

	f.up.addClaim("db")
	r.await("the claim to wait", func(s syncer.Stats) bool { return s.Pending == 1 })
	f.down.deleteClaim("db")
	f.up.awaitBound("db")
}

func TestOddObjectsAreLeftAlone(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	// No claimRef, no affinity and no class.
	f.up.addVolume(f.id, func(v *pv) { v.Spec.StorageClassName = f.id + "-other" })
	f.down.addVolume(f.id, func(v *pv) { v.Spec.StorageClassName = f.id + "-other" })
	f.up.addClaim("no-class", func(c *pvc) { c.Spec.StorageClassName = nil; c.Spec.Resources.Requests = storage("9Ti") })
	f.up.addClaim("empty-class", ofClass(""), func(c *pvc) { c.Spec.Resources.Requests = storage("9Ti") })
	f.up.addClaim("unmapped", ofClass("unmapped"))
	f.up.in(metav1.NamespaceSystem).addClaim(f.id, ofClass(f.id))
	f.up.deleteVolume(f.id)

	// The beta annotation outranks a field that is not set.
	f.provision("beta", func(c *pvc) {
		c.Spec.StorageClassName, c.Annotations = nil, map[string]string{corev1.BetaStorageClassAnnotation: f.id}
	})
	r.awaitBound(1)
	equal(t, "writes", len(r.requests().Writes()), 4)
	equal(t, "lower class", *f.down.claim("beta").Spec.StorageClassName, f.id)
}

func TestLowerWarningComesUpOnceAndTheSchedulerChoosesAgain(t *testing.T) {
	f := setUp(t, classes{waits, param(harness.ParamFail, "the pool is full")})
	f.options.Patience = 2 * time.Second
	below, options := f.second()
	f.start()
	f.startWith(upper.syncer, third.syncer, options)

	f.up.addClaim("db", selectedFor(f.id))
	f.up.awaitEvent("db", "ProvisioningFailed", "the pool is full")
	f.up.awaitClaim("db", "to be handed back", func(c *pvc) bool { return c.Annotations[selectedNode] == "" })
	f.down.awaitNoClaim("db")
	equal(t, "times reported", f.up.awaitEvent("db", "ProvisioningFailed", "the pool is full").Count, 1)

	f.up.addPod(f.up.newPod("app", "db"), options.Nodes[0])
	equal(t, "node", f.up.awaitScheduled("app").Spec.NodeName, options.Nodes[0])
	below.awaitBound("db")
}

func TestLowerRefusalComesUpOnceAndIsRetried(t *testing.T) {
	f := setUp(t, classes{upper: waits})
	limits := lower.Client.CoreV1().LimitRanges(f.id)
	_, err := limits.Create(t.Context(), &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "small"},
		Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypePersistentVolumeClaim, Max: storage("1Mi")}}},
	}, metav1.CreateOptions{})
	f.must(err)
	harness.Eventually(t, "the limit to hold", func() error {
		return wantError(f.down.claims().Create(t.Context(), f.down.newClaim("probe"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
	})
	r := f.start()

	f.up.addClaim("db", selectedFor(f.id))
	f.up.awaitEvent("db", "RequestRefused", "maximum storage usage")
	f.up.awaitClaim("db", "to be handed back", func(c *pvc) bool { return c.Annotations[selectedNode] == "" })

	// The scheduler has no other choice, and the syncer now holds on for longer.
	f.up.addPod(f.up.newPod("app", "db"), f.id)
	r.await("two more attempts", func(s syncer.Stats) bool { return s.Errors >= 3 })
	equal(t, "times reported", f.up.awaitEvent("db", "RequestRefused", "").Count, 1)
	f.must(limits.Delete(t.Context(), "small", metav1.DeleteOptions{}))
	f.up.awaitScheduled("app")
}

func TestSlowLowerClusterIsExplainedInOneEvent(t *testing.T) {
	f := setUp(t, classes{lower: func(c *class) { c.Provisioner = "nobody.example.com" }})
	f.options.Patience = 100 * time.Millisecond
	r := f.start()
	f.up.addClaim("db")
	f.up.awaitEvent("db", "WaitingForLowerCluster", "to be bound")
	r.assertQuiet()
	equal(t, "times reported", f.up.awaitEvent("db", "WaitingForLowerCluster", "").Count, 1)
	// With so little patience, the write that takes the claim does not wait for the binder's, and may conflict with it.
	applied := r.above.Requests().Writes().Where(func(r harness.Request) bool { return r.Code != http.StatusConflict })
	equal(t, "upper writes, of which one takes the claim", len(applied), 1)
}
