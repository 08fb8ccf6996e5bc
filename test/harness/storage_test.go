package harness_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/test/harness"
)

type claim = corev1.PersistentVolumeClaim

// tenant is a namespace and a class of the same name.
type tenant struct {
	t    *testing.T
	name string
}

func newTenant(t *testing.T, class storagev1.StorageClass) tenant {
	t.Helper()
	t.Parallel()
	class.Name, class.Provisioner, class.AllowVolumeExpansion = cluster.Namespace(t), harness.Driver, ptr.To(true)
	_, err := cluster.Client.StorageV1().StorageClasses().Create(t.Context(), &class, metav1.CreateOptions{})
	must(t, err)
	return tenant{t, class.Name}
}

func (n tenant) claim(name string) *claim {
	return &claim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &n.name,
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

func (n tenant) create(c *claim) {
	n.t.Helper()
	_, err := cluster.Client.CoreV1().PersistentVolumeClaims(n.name).Create(n.t.Context(), c, metav1.CreateOptions{})
	must(n.t, err)
}

func (n tenant) patch(name, spec string) {
	n.t.Helper()
	_, err := cluster.Client.CoreV1().PersistentVolumeClaims(n.name).Patch(n.t.Context(), name, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	must(n.t, err)
}

func (n tenant) resize(name, size string) {
	n.t.Helper()
	n.patch(name, `{"resources":{"requests":{"storage":"`+size+`"}}}`)
}

// await returns the claim's volume once the claim is bound and ok.
func (n tenant) await(name, what string, ok func(*claim) bool) *corev1.PersistentVolume {
	n.t.Helper()
	var volume *corev1.PersistentVolume
	harness.Eventually(n.t, what, func() error {
		c, err := cluster.Client.CoreV1().PersistentVolumeClaims(n.name).Get(n.t.Context(), name, metav1.GetOptions{})
		if err != nil || c.Status.Phase != corev1.ClaimBound || !ok(c) {
			return fmt.Errorf("status %+v, error %w", c.Status, err)
		}
		volume, err = cluster.Client.CoreV1().PersistentVolumes().Get(n.t.Context(), c.Spec.VolumeName, metav1.GetOptions{})
		return err
	})
	return volume
}

func (n tenant) bound(name string) *corev1.PersistentVolume {
	n.t.Helper()
	return n.await(name, "the claim to be bound", func(*claim) bool { return true })
}

func (n tenant) awaitWarning(reason, text string) {
	n.t.Helper()
	harness.Eventually(n.t, "a Warning "+reason, func() error {
		events, err := cluster.Client.CoreV1().Events(n.name).List(n.t.Context(), metav1.ListOptions{FieldSelector: "type=Warning,reason=" + reason})
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }) {
			return fmt.Errorf("none of %d says %q", len(events.Items), text)
		}
		return err
	})
}

func (n tenant) awaitCount(what string, want int, count func() int) {
	n.t.Helper()
	harness.Eventually(n.t, what, func() error {
		if got := count(); got != want {
			return fmt.Errorf("got %d, want %d", got, want)
		}
		return nil
	})
}

func TestCloneKeepsItsFilesWhenTheSourceIsDeleted(t *testing.T) {
	n := newTenant(t, storagev1.StorageClass{MountOptions: []string{"noatime"}})
	n.create(n.claim("source"))
	source := n.bound("source")
	if source.Spec.CSI == nil || !slices.Equal(source.Spec.MountOptions, []string{"noatime"}) {
		t.Errorf("got %+v, want a CSI volume with the class's mount options", source.Spec)
	}
	must(t, os.WriteFile(filepath.Join(storage.Dir(source), "file"), []byte("data"), 0o600))
	clone := n.claim("clone")
	clone.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "source"}
	n.create(clone)
	dir := storage.Dir(n.bound("clone"))

	must(t, cluster.Client.CoreV1().PersistentVolumeClaims(n.name).Delete(t.Context(), "source", metav1.DeleteOptions{}))
	n.awaitCount("the source's disk to go", 1, func() int { return len(storage.Disks(n.name)) })
	if data, err := os.ReadFile(filepath.Join(dir, "file")); string(data) != "data" {
		t.Errorf("the clone holds %q, %v", data, err)
	}
	if made := storage.Made(n.name); made != 2 {
		t.Errorf("%d disks were made, want 2", made)
	}
}

func TestRefusedResizeRecoversWhenLowered(t *testing.T) {
	n := newTenant(t, storagev1.StorageClass{Parameters: map[string]string{harness.ParamMaxSize: "5Gi", harness.ParamHold: harness.HoldResizing}})
	grownTo := func(size string) {
		t.Helper()
		volume := n.await("a", "the resize", func(c *claim) bool {
			return c.Status.Capacity.Storage().String() == size && len(c.Status.Conditions)+len(c.Status.AllocatedResourceStatuses) == 0
		})
		if got := volume.Spec.Capacity.Storage().String(); got != size {
			t.Errorf("the volume has %s, want %s", got, size)
		}
	}
	n.create(n.claim("a"))
	n.bound("a")
	n.resize("a", "2Gi")
	n.await("a", "the Resizing condition", func(c *claim) bool { return len(c.Status.Conditions) == 1 })
	storage.Release(n.name)
	grownTo("2Gi")

	n.resize("a", "9Gi")
	n.awaitWarning("VolumeResizeFailed", "9Gi is above the limit of 5Gi")
	if cluster.RecoversFromFailedResize() {
		n.await("a", "the refusal", func(c *claim) bool {
			return c.Status.AllocatedResourceStatuses[corev1.ResourceStorage] == corev1.PersistentVolumeClaimControllerResizeInfeasible
		})
		n.resize("a", "3Gi")
		grownTo("3Gi")
	}
}

func TestAttributesClassReachesTheVolume(t *testing.T) {
	if !cluster.ServesAttributesClasses() {
		t.Skip("the stock CSI programs apply attributes classes from Kubernetes 1.34")
	}
	n := newTenant(t, storagev1.StorageClass{})
	slow, fast := n.name+"-slow", n.name+"-fast"
	must(t, cluster.AddAttributesClass(t.Context(), slow, harness.Driver))
	must(t, cluster.AddAttributesClass(t.Context(), fast, harness.Driver))
	c := n.claim("a")
	c.Spec.VolumeAttributesClassName, c.Spec.VolumeMode = &slow, ptr.To(corev1.PersistentVolumeBlock)
	n.create(c)
	for _, want := range []string{slow, fast} {
		if want == fast {
			n.patch("a", `{"volumeAttributesClassName":"`+fast+`"}`)
		}
		volume := n.await("a", want, func(c *claim) bool { return ptr.Deref(c.Status.CurrentVolumeAttributesClassName, "") == want })
		if got := ptr.Deref(volume.Spec.VolumeAttributesClassName, ""); got != want {
			t.Errorf("the volume has %q, want %q", got, want)
		}
		if got := storage.Disks(n.name)[0].Tier; got != want {
			t.Errorf("the disk has %q, want %q", got, want)
		}
	}
}

func TestFailingClassSaysWhy(t *testing.T) {
	n := newTenant(t, storagev1.StorageClass{Parameters: map[string]string{harness.ParamFail: "out of disks"}})
	n.create(n.claim("a"))
	n.awaitWarning("ProvisioningFailed", "out of disks")
}

func TestHeldClassMakesNoDiskUntilReleased(t *testing.T) {
	n := newTenant(t, storagev1.StorageClass{
		Parameters:    map[string]string{harness.ParamHold: harness.HoldProvisioning},
		ReclaimPolicy: ptr.To(corev1.PersistentVolumeReclaimRetain),
	})
	n.create(n.claim("a"))
	n.awaitCount("provisioning to be held", 1, func() int { return storage.Held(n.name) })
	if made := storage.Made(n.name); made != 0 {
		t.Errorf("%d disks were made while held", made)
	}
	storage.Release(n.name)
	volume := n.bound("a")
	if storage.Dir(volume) != storage.Disks(n.name)[0].Dir || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		t.Errorf("got %+v, want a retained volume on the disk", volume.Spec)
	}
}

func TestSchedulerHoldsAPodUntilItsPoolHasRoom(t *testing.T) {
	pool, ctx := t.Name(), t.Context()
	storage.SetCapacity(pool, 1<<20)
	n := newTenant(t, storagev1.StorageClass{
		VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer), Parameters: map[string]string{harness.ParamPool: pool},
	})
	must(t, cluster.AddNode(ctx, n.name, nil))
	n.awaitCount("the capacity to be published", 1<<20, func() int {
		all, err := cluster.Client.StorageV1().CSIStorageCapacities("").List(ctx, metav1.ListOptions{})
		must(t, err)
		for _, c := range all.Items {
			if c.StorageClassName == n.name && c.NodeTopology.MatchLabels[corev1.LabelHostname] == n.name {
				return int(c.Capacity.Value())
			}
		}
		return 0
	})
	n.create(n.claim("a"))
	_, err := cluster.Client.CoreV1().Pods(n.name).Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: corev1.PodSpec{
		NodeSelector: map[string]string{corev1.LabelHostname: n.name},
		Containers:   []corev1.Container{{Name: "db", Image: "db"}},
		Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "a"},
		}}},
	}}, metav1.CreateOptions{})
	must(t, err)
	n.awaitWarning("FailedScheduling", "did not have enough free storage")
	storage.SetCapacity(pool, 1<<30)
	n.bound("a")
}

func TestStatefulSetRunsOnPinnedVolumesAndScalesDown(t *testing.T) {
	n := newTenant(t, storagev1.StorageClass{VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)})
	ctx, labels := t.Context(), map[string]string{"app": n.name}
	must(t, cluster.AddNode(ctx, n.name, labels))
	stop, err := cluster.StartKubelet(ctx, n.name)
	must(t, err)
	defer stop()
	sets := cluster.Client.AppsV1().StatefulSets(n.name)
	_, err = sets.Create(ctx, &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: appsv1.StatefulSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{NodeSelector: labels, Containers: []corev1.Container{{Name: "db", Image: "db"}}},
		},
		VolumeClaimTemplates: []claim{*n.claim("data")},
	}}, metav1.CreateOptions{})
	must(t, err)
	status := func() appsv1.StatefulSetStatus {
		set, err := sets.Get(ctx, "db", metav1.GetOptions{})
		must(t, err)
		return set.Status
	}
	n.awaitCount("the pod to be ready", 1, func() int { return int(status().ReadyReplicas) })
	if volume := n.bound("data-db-0"); volume.Spec.NodeAffinity == nil || storage.Disks(n.name)[0].Node != n.name {
		t.Errorf("got %+v, want it pinned to its node", volume)
	}
	_, err = sets.Patch(ctx, "db", types.MergePatchType, []byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{})
	must(t, err)
	n.awaitCount("the pod to go", 0, func() int { return int(status().Replicas) })
}
