package syncertest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/syncertest"
)

const (
	namespace = "default"
	waiting   = storagev1.VolumeBindingWaitForFirstConsumer
)

// host uses only what a host outside this module can.
type host struct {
	*testing.T
	*syncertest.Pair
	syncer *syncer.Syncer
}

// withHost runs a test in a bubble, which also fails it if the pair leaves a goroutine behind.
func withHost(t *testing.T, options syncertest.Options, test func(*host)) {
	synctest.Test(t, func(t *testing.T) {
		served := syncer.Options{
			Owner: "edge-1", NodeSelector: map[string]string{"site": "edge"},
			Classes:         map[string]string{"edge": "ssd", "other": "ssd", "": ""},
			SnapshotClasses: map[string]string{"edge": "ssd"},
			Capacity:        &syncer.CapacityOptions{Namespace: "tandem"},
		}
		h := &host{T: t}
		var err error
		h.Pair, err = syncertest.Start(t.Context(), served, options)
		h.must(err)
		h.syncer, err = syncer.New(h.Upper, h.Lower, served)
		h.must(err)
		h.Upper.Informers.Start(t.Context().Done())
		h.Lower.Informers.Start(t.Context().Done())
		stopped := make(chan error)
		go func() { stopped <- h.syncer.Run(t.Context()) }()
		t.Cleanup(func() { h.must(<-stopped) })
		<-h.syncer.Ready()
		test(h)
	})
}

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) await(what string, done func() bool) {
	h.Helper()
	condition := func(context.Context) (bool, error) { return done(), nil }
	if wait.PollUntilContextTimeout(h.Context(), 100*time.Millisecond, 5*time.Minute, true, condition) != nil {
		h.Fatalf("waited in vain for %s", what)
	}
}

func (h *host) addClaim(name string, source *corev1.TypedLocalObjectReference) {
	h.Helper()
	_, err := h.Upper.Client.CoreV1().PersistentVolumeClaims(namespace).Create(h.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new("edge"), DataSource: source, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
		},
	}, metav1.CreateOptions{})
	h.must(err)
}

// runPod does a provider's work for a pod that has the claim's name, and returns the disk of the running lower pod.
func (h *host) runPod(claim string) *syncertest.Disk {
	h.Helper()
	above, below := h.Upper.Client.CoreV1().Pods(namespace), h.Lower.Client.CoreV1().Pods(namespace)
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	pod, err := above.Create(h.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: claim},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "app", Image: "app"}},
			Volumes:    []corev1.Volume{{Name: "data", VolumeSource: source}},
		},
	}, metav1.CreateOptions{})
	h.must(err)
	h.await("the upper scheduler", func() bool {
		pod, err = above.Get(h.Context(), claim, metav1.GetOptions{})
		return err == nil && pod.Spec.NodeName == "virtual"
	})
	prepared, err := h.syncer.PreparePod(h.Context(), pod)
	h.must(err)
	_, err = below.Create(h.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: claim}, Spec: prepared.Spec}, metav1.CreateOptions{})
	h.must(err)
	h.await("the lower pod to run", func() bool {
		pod, err = below.Get(h.Context(), claim, metav1.GetOptions{})
		return err == nil && pod.Status.Phase == corev1.PodRunning
	})
	disk, err := h.Disk(namespace, pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	h.must(err)
	return disk
}

func (h *host) wantContent(disk *syncertest.Disk, want string) {
	h.Helper()
	if got, err := disk.Read(); got != want || err != nil {
		h.Errorf("the disk holds %q, want %q: %v", got, want, err)
	}
}

func (h *host) wantError(err error, want string) {
	h.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		h.Errorf("got error %v, want %q", err, want)
	}
}

func TestDiskIsMadeCopiedAndDestroyedInEveryBindingMode(t *testing.T) {
	for _, options := range []syncertest.Options{
		{}, {UpperBinding: waiting}, {LowerBinding: waiting}, {UpperBinding: waiting, LowerBinding: waiting},
	} {
		t.Run(fmt.Sprint(options), func(t *testing.T) {
			withHost(t, options, func(h *host) {
				h.addClaim("db", nil)
				synctest.Wait()
				if _, err := h.Disk(namespace, "db"); (err == nil) != (options == syncertest.Options{}) {
					h.Errorf("before there is a pod, Disk gives the error %v", err)
				}
				disk := h.runPod("db")
				h.must(disk.Write("rows"))

				h.addClaim("clone", &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "db"})
				clone := h.runPod("clone")
				h.wantContent(clone, "rows")

				snapshots := schema.GroupVersionResource{Group: "snapshot.storage.k8s.io", Version: "v1", Resource: "volumesnapshots"}
				var snapshot unstructured.Unstructured
				h.must(snapshot.UnmarshalJSON([]byte(`{"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot",
					"metadata": {"name": "nightly"},
					"spec": {"volumeSnapshotClassName": "edge", "source": {"persistentVolumeClaimName": "db"}}}`)))
				_, err := h.Upper.Dynamic.Resource(snapshots).Namespace(namespace).Create(h.Context(), &snapshot, metav1.CreateOptions{})
				h.must(err)
				nightly := &corev1.TypedLocalObjectReference{APIGroup: &snapshots.Group, Kind: "VolumeSnapshot", Name: "nightly"}
				h.addClaim("restored", nightly)
				h.wantContent(h.runPod("restored"), "rows")

				h.must(h.Upper.Client.CoreV1().Pods(namespace).Delete(h.Context(), "clone", *metav1.NewDeleteOptions(0)))
				h.must(h.Upper.Client.CoreV1().PersistentVolumeClaims(namespace).Delete(h.Context(), "clone", metav1.DeleteOptions{}))
				synctest.Wait()
				h.wantContent(clone, "rows") // The lower pod still uses it.
				h.must(h.Lower.Client.CoreV1().Pods(namespace).Delete(h.Context(), "clone", metav1.DeleteOptions{}))
				h.await("the clone to be destroyed", clone.Destroyed)
				_, err = clone.Read()
				h.wantError(err, "destroyed")
				h.wantError(clone.Write("more"), "destroyed")
				h.wantContent(disk, "rows")
			})
		})
	}
}

func TestFailedProvisioningShowsUpstairsAndEnds(t *testing.T) {
	withHost(t, syncertest.Options{}, func(h *host) {
		h.addClaim("db", nil)
		h.runPod("db")
		h.FailProvisioning(errors.New("the pool is full"))
		h.addClaim("logs", nil)
		h.await("the warning on the upper PVC", func() bool {
			events, err := h.Upper.Client.CoreV1().Events(namespace).List(h.Context(), metav1.ListOptions{})
			return err == nil && slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
				return e.InvolvedObject.Name == "logs" && e.Reason == "ProvisioningFailed" &&
					strings.Contains(e.Message, "the pool is full")
			})
		})
		_, err := h.Disk(namespace, "logs")
		h.wantError(err, "default/logs is not bound")
		h.FailProvisioning(nil)
		h.wantContent(h.runPod("logs"), "")
	})
}

func TestClusterThatIsDownRefusesRequestsAndCatchesUp(t *testing.T) {
	withHost(t, syncertest.Options{}, func(h *host) {
		h.addClaim("db", nil)
		disk := h.runPod("db")
		for side, setDown := range map[string]func(bool){"upper": h.SetUpperDown, "lower": h.SetLowerDown} {
			setDown(true)
			err := h.syncer.Check(h.Context())
			if h.wantError(err, "the "+side+" cluster"); !errors.Is(err, syscall.ECONNREFUSED) {
				h.Errorf("%v is no refused connection", err)
			}
			h.must(disk.Write(side))
			setDown(false)
			h.must(h.syncer.Check(h.Context()))
		}

		h.SetLowerDown(true)
		h.addClaim("logs", nil)
		synctest.Wait()
		_, err := h.Disk(namespace, "logs")
		h.wantError(err, "default/logs does not exist")
		h.SetLowerDown(false)
		h.wantContent(h.runPod("logs"), "")
	})
}

// A provider that copies the rule which chose the virtual node would otherwise pass its tests.
func TestPodWaitsForANodeThatItsSelectorMatches(t *testing.T) {
	withHost(t, syncertest.Options{}, func(h *host) {
		for cluster, want := range map[*syncer.Cluster]string{&h.Upper: "virtual", &h.Lower: ""} {
			pods := cluster.Client.CoreV1().Pods(namespace)
			spec := corev1.PodSpec{NodeSelector: map[string]string{"site": "edge"}}
			_, err := pods.Create(h.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: spec}, metav1.CreateOptions{})
			h.must(err)
			synctest.Wait()
			pod, err := pods.Get(h.Context(), "app", metav1.GetOptions{})
			if h.must(err); pod.Spec.NodeName != want {
				h.Errorf("the pod is on node %q, want %q", pod.Spec.NodeName, want)
			}
		}
	})
}

func TestStartNamesWhatAClusterRefuses(t *testing.T) {
	served := syncer.Options{Classes: map[string]string{"edge": "Not A Name"}}
	for want, options := range map[string]syncertest.Options{"Not A Name": {}, "Sometimes": {UpperBinding: "Sometimes"}} {
		if _, err := syncertest.Start(t.Context(), served, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}
