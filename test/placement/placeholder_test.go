package placement

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

const upperClusterKey = "tandem.internal/upper-cluster"

var held = map[string]string{harness.ParamHold: harness.HoldProvisioning}

// awaitPlaceholder waits for the lower namespace to have exactly one pod.
func (l *link) awaitPlaceholder() *corev1.Pod {
	l.f.Helper()
	var pods []corev1.Pod
	l.f.await("one placeholder", func() error {
		pods = l.f.podsIn(l.lower)
		return is(len(pods), 1)
	})
	return &pods[0]
}

func (l *link) awaitNoPlaceholder() {
	l.f.Helper()
	l.f.await("the placeholder to go", func() error { return is(len(l.f.podsIn(l.lower)), 0) })
}

func (l *link) place(placement syncer.Placement) {
	l.options.Placeholder.Place = func(context.Context, *corev1.Pod) (syncer.Placement, error) { return placement, nil }
}

func TestEachVolumeIsMadeOnlyOnceItsDiskExists(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, held)
	l.place(syncer.Placement{NodeSelector: map[string]string{"gpu": "true"}, Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}})
	var created atomic.Int32
	l.beforeUpper = func(request *http.Request) {
		if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/persistentvolumes") {
			volumes := int(created.Add(1))
			f.check("as many disks as upper volumes", is(len(l.disks()) >= volumes, true))
		}
	}
	l.start()
	f.addPodWithClaims("db", "data", "log")

	// The namespace enforces restricted Pod Security, which refuses the upper pod.
	plain := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: f.pod("db").Spec}
	if _, err := untracked.Client.CoreV1().Pods(f.id).Create(f.Context(), plain, metav1.CreateOptions{}); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
		t.Fatalf("a pod without a security context got %v", err)
	}
	f.await("both disks to be under way", func() error { return is(untracked.disks.Held(f.id), 2) })
	placeholder := l.awaitPlaceholder()
	system := need(upper.Client.CoreV1().Namespaces().Get(f.Context(), metav1.NamespaceSystem, metav1.GetOptions{}))(f)
	f.check("its upper cluster", is(placeholder.Annotations[upperClusterKey], string(system.UID)))
	spec := placeholder.Spec
	f.check("its volumes", is(len(spec.Volumes), 2))
	f.check("its mounts", is(len(spec.Containers[0].VolumeMounts)+len(spec.Containers[0].VolumeDevices), 0))
	f.check("its token", is(spec.AutomountServiceAccountToken != nil && !*spec.AutomountServiceAccountToken, true))
	f.check("its request", is(spec.Containers[0].Resources.Requests.Cpu().String(), "3"))

	untracked.disks.Release(f.id)
	f.awaitScheduled("db", l)
	f.check("upper volumes made", is(created.Load(), 2))
	l.awaitNoPlaceholder()
	for _, disk := range l.disks() {
		f.check("the node of "+disk.Claim.Name, is(disk.Node, "gpu"))
	}
}

func TestClaimsGoBackTogetherIfThePlaceholderCannotBeScheduled(t *testing.T) {
	f := setUp(t)
	crowded, healthy := f.link(untracked, nil), f.link(tracked, nil).start()
	crowded.options.Patience = shortPatience
	crowded.place(syncer.Placement{Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Ti")}})
	crowded.start()
	f.addPodWithClaims("db", "data", "log")

	f.awaitScheduled("db", healthy)
	f.check("disks in the healthy cluster", is(len(healthy.disks()), 2))
	f.awaitEvent("data", "PlaceholderFailed", "Insufficient memory")
	f.awaitEvent("log", "PlaceholderFailed", "Insufficient memory")
	crowded.awaitEmpty()
}

// addPodWithAFailingClaim adds a pod whose claim log fails in the cluster that it prefers. data has the given parameters there.
func (f *fixture) addPodWithAFailingClaim(parameters map[string]string) (broken, healthy *link) {
	fast := f.id + "-fast"
	f.addClass(upper, fast, syncer.StandInDriver, nil)
	broken, healthy = f.link(untracked, parameters), f.link(tracked, nil)
	broken.options.Patience = shortPatience
	broken.serve(fast, map[string]string{harness.ParamFail: "the fast array is offline"})
	healthy.serve(fast, nil)
	for _, l := range []*link{broken, healthy} {
		l.start()
		f.await("the second class to be published", func() error { return is(len(l.published(fast)), 1) })
	}
	f.addClaim("data")
	f.addClaim("log", ofClass(fast))
	f.addPod("db", "data", "log")
	return broken, healthy
}

func TestClaimsGoBackTogetherIfNoDiskCanBeMade(t *testing.T) {
	f := setUp(t)
	broken, healthy := f.addPodWithAFailingClaim(map[string]string{harness.ParamFail: "the slow array is offline"})
	f.awaitScheduled("db", healthy)
	f.check("disks in the healthy cluster", is(len(healthy.disks()), 2))
	f.awaitEvent("log", "ProvisioningFailed", "the fast array is offline")
	broken.awaitEmpty()
}

func TestPodStaysWithItsFirstDiskIfTheSecondCannotBeMade(t *testing.T) {
	f := setUp(t)
	broken, healthy := f.addPodWithAFailingClaim(nil)
	f.awaitBound("data")
	f.awaitEvent("log", "ProvisioningFailed", "the fast array is offline")
	f.awaitEvent("log", "", staysHere)
	f.check("the failing claim's node", is(f.claimIn(upper, "log").Annotations["volume.kubernetes.io/selected-node"], broken.node))
	f.check("disks", is(len(broken.disks()), 1))
	broken.checkNoDiskWasDestroyed()
	healthy.awaitEmpty()
}

func TestCrashLeavesNoPlaceholderBehind(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, held).start()
	for _, name := range []string{"kept", "deleted"} {
		f.addPodWithClaims(name, name)
	}
	f.await("both disks to be under way", func() error { return is(untracked.disks.Held(f.id), 2) })
	l.crash()
	f.check("placeholders after the crash", is(len(f.podsIn(untracked)), 2))
	f.must(upper.Client.CoreV1().Pods(f.id).Delete(f.Context(), "deleted", metav1.DeleteOptions{}))

	l.start()
	f.check("the claim of the placeholder that is left", is(l.awaitPlaceholder().Spec.Volumes[0].PersistentVolumeClaim.ClaimName, "kept"))
	l.crash()
	untracked.disks.Release(f.id)
	f.await("the placeholder to get a node", func() error { return is(l.awaitPlaceholder().Spec.NodeName != "", true) })

	l.start()
	f.awaitScheduled("kept", l)
	l.awaitNoPlaceholder()
}

func TestPlaceholderOfAnotherUpperClusterWithTheSameOwnerIsLeftAlone(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	_, _, pods := policedPods(f)
	theirs := leastPlaceholder()
	theirs.Labels[placeholderKey] = l.options.Owner
	theirs.Annotations = map[string]string{"tandem.internal/upper-pod": f.id + "/db", upperClusterKey: "another"}
	need(pods.Create(f.Context(), theirs, metav1.CreateOptions{}))(f)
	l.start()
	f.addPodWithClaims("db", "data")
	f.awaitScheduled("db", l)
	l.awaitNoPlaceholder()
	need(l.Retire(f.Context(), syncer.RetireOptions{}))(f)
	need(pods.Get(f.Context(), theirs.Name, metav1.GetOptions{}))(f)
}

func TestCloneIsCopiedBeforeItIsBoundAndFollowsItsSource(t *testing.T) {
	f := setUp(t)
	home, other := f.link(untracked, nil).start(), f.link(tracked, nil).start()
	file := func(claim string) string {
		return filepath.Join(untracked.disks.Dir(f.volumeOf(untracked, claim)), "file")
	}
	f.addPodWithClaims("db", "data")
	f.awaitScheduled("db", home)
	f.must(os.WriteFile(file("data"), []byte("before"), 0o600))

	f.favourite = other.node
	f.addClaim("clone", func(c *pvc) {
		c.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "data"}
	})
	f.addPod("copy", "clone")
	f.awaitScheduled("copy", home)
	f.must(os.WriteFile(file("data"), []byte("after"), 0o600))
	f.check("the clone's file", is(string(need(os.ReadFile(file("clone")))(f)), "before"))
	other.awaitEmpty()
}

func TestMirroredVolumeOfAWaitingClassCarriesTheRealSource(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	l.options.Mirror = true
	l.start()
	f.addPodWithClaims("db", "data")
	f.awaitScheduled("db", l)
	f.check("the upper volume's disk", is(untracked.disks.Dir(f.volumeOf(upper, "data")), l.disks()[0].Dir))
}

func TestWithoutPlaceholdersAClaimIsBoundEarlyAndReported(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	l.options.Placeholder, l.options.Patience = nil, shortPatience
	l.start()
	f.addPodWithClaims("db", "data")
	f.awaitScheduled("db", l)
	f.check("disks and lower pods", is(len(l.disks())+len(f.podsIn(untracked)), 0))

	// As a provider would, though its lower pod never comes.
	f.await("the pod to be prepared", func() error {
		_, err := l.PreparePod(f.Context(), f.pod("db"))
		return err
	})
	f.awaitEvent("data", "BoundWithoutDisk", "")
	stats := l.Stats()
	f.check("claims without a disk, and with one", is([2]int{stats.BoundWithoutDisk, stats.Bound}, [2]int{1, 0}))
}
