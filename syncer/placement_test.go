package syncer_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

const selectedNode = "volume.kubernetes.io/selected-node"

// newWaitingAdmins has classes that wait on both sides. The tests play the schedulers.
func newWaitingAdmins(t *testing.T) (upper, lower admin) {
	up, _ := newCluster(t, syncer.StandInDriver, storagev1.VolumeBindingWaitForFirstConsumer)
	down, _ := newCluster(t, driver, storagev1.VolumeBindingWaitForFirstConsumer)
	return admin{t, up}, admin{t, down}
}

func (a admin) schedule(claim, node string) {
	patch := `{"metadata":{"annotations":{"` + selectedNode + `":"` + node + `"}}}`
	_, err := a.Client("admin").CoreV1().PersistentVolumeClaims("default").Patch(a.Context(), claim, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(a, err)
	time.Sleep(time.Second) // For retries, and well within the syncer's patience.
	synctest.Wait()
}

func (a admin) addPod(claims ...string) {
	pod := podWith(claims[0])
	for _, name := range claims {
		create(a, a.Client("admin"), newClaim(name))
	}
	for _, name := range claims[1:] {
		pod.Spec.Volumes = append(pod.Spec.Volumes, podWith(name).Spec.Volumes...)
	}
	_, err := a.Client("admin").CoreV1().Pods("default").Create(a.Context(), pod, metav1.CreateOptions{})
	a.done(err)
}

func (a admin) wantPods(n int) []corev1.Pod {
	a.Helper()
	pods, err := a.Client("admin").CoreV1().Pods("").List(a.Context(), metav1.ListOptions{})
	if must(a, err); len(pods.Items) != n {
		a.Fatalf("got %d pods, want %d", len(pods.Items), n)
	}
	return pods.Items
}

func (a admin) wantLargest(want string) {
	a.Helper()
	synctest.Wait()
	all, err := a.Client("admin").StorageV1().CSIStorageCapacities("").List(a.Context(), metav1.ListOptions{})
	must(a, err)
	var got string
	for _, shown := range all.Items {
		got += shown.MaximumVolumeSize.String()
	}
	if got != want {
		a.Errorf("the largest volume is %q, want %q", got, want)
	}
}

func placingOptions() syncer.Options {
	options := validOptions()
	options.Capacity, options.Placeholder = &syncer.CapacityOptions{Namespace: "default"}, &syncer.PlaceholderOptions{Image: "pause"}
	return options
}

func TestEachClaimOfAPodIsBoundOnceItHasItsDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newWaitingAdmins(t)
		_, stop := servePair(upper, lower, placingOptions())
		upper.addPod("data", "logs")
		upper.schedule("data", "virtual")
		lower.wantPods(0)
		upper.schedule("logs", "virtual")
		if placeholder := lower.wantPods(1)[0]; len(placeholder.Spec.Volumes) != 2 {
			t.Errorf("the placeholder has volumes %v", placeholder.Spec.Volumes)
		}
		lower.schedule("data", "real")
		if lower.wantDisks(1); len(upper.Volumes()) != 1 {
			t.Errorf("there are %d volumes for one disk", len(upper.Volumes()))
		}
		stop()
		lower.schedule("logs", "real")

		s, _ := servePair(upper, lower, placingOptions())
		synctest.Wait()
		if lower.wantPods(0); s.Stats().Bound != 2 {
			t.Errorf("got %+v", s.Stats())
		}
	})
}

func TestPlaceholderIsDeletedOnceThoughItsWatchLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newWaitingAdmins(t)
		below := connect(lower.Cluster)
		client := below.Client.(*fakecluster.Client)
		var deletes atomic.Int32
		client.Intercept(func(_ context.Context, request fakecluster.Request, run func() error) error {
			if request.Resource == fakecluster.Pods && request.Verb == "delete" {
				deletes.Add(1)
			}
			return run()
		})
		serve(t, connect(upper.Cluster), below, placingOptions())
		upper.addPod("data")
		upper.schedule("data", "virtual")
		client.HoldWatches(fakecluster.Pods)
		lower.schedule("data", "real")
		upper.patchClaim("data", `{"metadata":{"labels":{"a":"b"}}}`)
		if lower.wantPods(0); deletes.Load() != 1 {
			t.Errorf("got %d deletes, want 1", deletes.Load())
		}
	})
}

func TestCloneHasOnePlaceholderThoughItsDiskAppearsBeforeItIsBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newWaitingAdmins(t)
		servePair(upper, lower, placingOptions())
		upper.addPod("db")
		upper.schedule("db", "virtual")
		lower.schedule("db", "real")
		clone := newClaim("clone")
		clone.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "db"}
		create(t, upper.Client("admin"), clone)
		upper.schedule("clone", "virtual")
		first := lower.wantPods(1)[0]

		lower.Pause(fakecluster.Provisioner)
		lower.schedule("clone", "real")
		lower.Pause(fakecluster.Binder)
		lower.Resume(fakecluster.Provisioner)
		time.Sleep(time.Second)
		if lower.wantDisks(2); lower.wantPods(1)[0].UID != first.UID {
			t.Error("the placeholder was made again")
		}
		lower.Resume(fakecluster.Binder)
		synctest.Wait()
		lower.wantPods(0)
	})
}

// failPlaceholder has the lower scheduler find no node for the one placeholder.
func (a admin) failPlaceholder() {
	placeholder := a.wantPods(1)[0]
	placeholder.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "False", Reason: "Unschedulable", Message: "no room"}}
	_, err := a.Client("admin").CoreV1().Pods("default").UpdateStatus(a.Context(), &placeholder, metav1.UpdateOptions{})
	must(a, err)
}

func TestPodStaysOnceItHasADiskThoughItsPlaceholderFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newWaitingAdmins(t)
		servePair(upper, lower, placingOptions())
		upper.addPod("data", "logs")
		upper.schedule("data", "virtual")
		upper.schedule("logs", "virtual")
		lower.schedule("data", "real")
		lower.failPlaceholder()
		settle()
		upper.wantEvent("PlaceholderFailed", "the pod stays there")
		if lower.wantDisks(1); upper.Claim("default", "logs").Annotations[selectedNode] == "" {
			t.Error("the claim that has no disk was handed back")
		}
	})
}

func TestPodsAreWatchedOnlyWhileAClaimWaitsToBeFilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up, _ := newCluster(t, syncer.StandInDriver, storagev1.VolumeBindingImmediate)
		down, _ := newCluster(t, driver, storagev1.VolumeBindingWaitForFirstConsumer)
		upper, lower, above := admin{t, up}, admin{t, down}, connect(up)
		var watches atomic.Int32
		above.Client.(*fakecluster.Client).Intercept(func(ctx context.Context, request fakecluster.Request, run func() error) error {
			if request.Resource == fakecluster.Pods && request.Verb == "watch" {
				watches.Add(1)
				context.AfterFunc(ctx, func() { watches.Add(-1) })
			}
			return run()
		})
		s, _ := serve(t, above, connect(down), validOptions())
		wantWatches := func(want int32, when string) {
			if time.Sleep(5 * time.Minute); watches.Load() != want {
				t.Errorf("%d watches of pods %s, want %d", watches.Load(), when, want)
			}
		}
		upper.addClaim("db", "disks", "")
		wantWatches(0, "for an empty claim")

		for _, name := range []string{"first", "second"} {
			clone := newClaim(name)
			clone.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "db"}
			create(t, upper.Client("admin"), clone)
			wantWatches(1, "for a clone")
			if _, err := s.PreparePod(t.Context(), podWith(name)); err == nil || upper.Claim("default", name).Spec.VolumeName != "" {
				t.Errorf("the clone is served before it is filled: %v", err)
			}
			for _, volume := range lower.wantPods(1)[0].Spec.Volumes {
				lower.schedule(volume.PersistentVolumeClaim.ClaimName, "real")
			}
			wantWatches(0, "once that is filled")
			lower.wantPods(0)
			_, err := s.PreparePod(t.Context(), podWith(name))
			must(t, err)
		}
	})
}

func TestPodsClaimsGoBackTogetherWhenItsPlaceholderFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newWaitingAdmins(t)
		servePair(upper, lower, placingOptions())
		upper.addPod("data", "logs")
		upper.schedule("data", "virtual")
		upper.schedule("logs", "virtual")
		lower.failPlaceholder()

		time.Sleep(20 * time.Second)
		upper.wantLargest("0")
		upper.wantEvent("PlaceholderFailed", "no room")
		for _, claim := range upper.Claims() {
			if claim.Annotations[selectedNode] != "" || claim.Spec.VolumeName != "" {
				t.Errorf("claim %s has not gone back", claim.Name)
			}
		}
		lower.wantPods(0)
		lower.wantDisks(0)
		settle()
		upper.wantLargest("1Ei")
	})
}

func TestCapacityFollowsTheLowerClusterAndIsWithdrawnInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newWaitingAdmins(t)
		_, err := lower.Client("admin").StorageV1().CSIStorageCapacities("default").Create(t.Context(), &storagev1.CSIStorageCapacity{
			ObjectMeta: metav1.ObjectMeta{Name: "a"}, StorageClassName: "disks", NodeTopology: &metav1.LabelSelector{}, Capacity: new(resource.MustParse("5Gi")),
		}, metav1.CreateOptions{})
		must(t, err)
		_, err = lower.Client("admin").StorageV1().CSIDrivers().Create(t.Context(),
			&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: driver}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}}, metav1.CreateOptions{})
		must(t, err)
		_, stop := servePair(upper, lower, placingOptions())
		upper.wantLargest("5Gi")
		stop()
		s, stop := servePair(upper, lower, placingOptions())
		if settle(); s.Stats().Writes != 0 {
			t.Errorf("a restart made %d writes", s.Stats().Writes)
		}
		stop()

		// This one starts during the outage, so its lower informers do not sync.
		over := make(chan struct{})
		up, down := connect(upper.Cluster), connect(lower.Cluster)
		down.Client.(*fakecluster.Client).Intercept(func(ctx context.Context, _ fakecluster.Request, run func() error) error {
			select {
			case <-over:
				return run()
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		s, err = syncer.New(up, down, placingOptions())
		must(t, err)
		runInformers(t, up, down)
		background(t, s.Run)
		upper.addPod("data")
		upper.schedule("data", "virtual")
		settle()
		upper.wantLargest("0")
		upper.wantEvent("LowerClusterUnreachable", "deadline exceeded")
		if node := upper.Claim("default", "data").Annotations[selectedNode]; node != "" {
			t.Errorf("the claim still has node %s", node)
		}

		close(over)
		settle()
		upper.wantLargest("5Gi")
		upper.schedule("data", "virtual")
		lower.wantPods(1)
		_, err = s.Retire(t.Context(), syncer.RetireOptions{})
		must(t, err)
		upper.wantLargest("")
		lower.wantPods(0)
	})
}

func TestClaimThatIsBoundWithoutADiskIsCountedApartAndReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newWaitingAdmins(t)
		s, _ := servePair(upper, lower, validOptions())
		upper.addPod("data")
		upper.schedule("data", "virtual")
		settle()
		if upper.wantEvent("BoundWithoutDisk", "default/data"); s.Stats().BoundWithoutDisk != 1 || s.Stats().Bound != 0 {
			t.Errorf("got %+v", s.Stats())
		}
		if lower.schedule("data", "real"); s.Stats().BoundWithoutDisk != 0 || s.Stats().Bound != 1 {
			t.Errorf("got %+v", s.Stats())
		}
	})
}

func TestOnlyAFailureThatLastsSendsAClaimAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newWaitingAdmins(t)
		servePair(upper, lower, placingOptions())
		upper.addPod("data")
		upper.schedule("data", "virtual")
		time.Sleep(10 * time.Minute) // An autoscaler adds the node.

		lower.FailProvisioning(errors.New("the node has no CSINode yet"))
		lower.schedule("data", "real")
		time.Sleep(defaultPatience - 2*time.Second)
		if node := upper.Claim("default", "data").Annotations[selectedNode]; node != "virtual" {
			t.Fatalf("before the failure has lasted, the selected node is %q", node)
		}
		time.Sleep(2 * time.Second)
		if node := upper.Claim("default", "data").Annotations[selectedNode]; node != "" {
			t.Errorf("after the failure has lasted, the selected node is %q", node)
		}
	})
}
