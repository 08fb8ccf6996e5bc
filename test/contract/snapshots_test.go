package contract

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/test/harness"
)

type (
	snapshot = fakecluster.VolumeSnapshot
	content  = fakecluster.Content
)

// custom reaches one of the snapshot resources.
type custom[T snapshot | content | fakecluster.SnapshotClass] struct {
	dynamic.ResourceInterface
	w *world
}

func (w *world) snapshots() custom[snapshot] {
	return custom[snapshot]{w.dynamic.Resource(harness.SnapshotAPI.WithResource(fakecluster.Snapshots)).Namespace(w.namespace), w}
}

func (w *world) contents() custom[content] {
	return custom[content]{w.dynamic.Resource(harness.SnapshotAPI.WithResource(fakecluster.Contents)), w}
}

func (c custom[T]) create(obj fakecluster.Object) {
	c.w.Helper()
	c.w.ok(failure(c.Create(c.w.ctx, fakecluster.Unstructured(obj), metav1.CreateOptions{})))
}

func (c custom[T]) patch(name, patch string, subresource ...string) {
	c.w.Helper()
	c.w.ok(failure(c.Patch(c.w.ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)))
}

func (c custom[T]) delete(name string) {
	c.w.Helper()
	c.w.ok(c.Delete(c.w.ctx, name, metav1.DeleteOptions{}))
}

// await gives the condition nil for an object that does not exist.
func (c custom[T]) await(name, what string, condition func(*T) bool) (obj *T) {
	c.w.Helper()
	harness.Eventually(c.w, name+" "+what, func() (err error) {
		var found *unstructured.Unstructured
		if found, err = c.Get(c.w.ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			obj, err = nil, nil
		} else if obj = new(T); err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(found.Object, obj)
		}
		if err == nil && !condition(obj) {
			return fmt.Errorf("it is %+v", obj)
		}
		return err
	})
	return obj
}

func (c custom[T]) get(name string) *T {
	c.w.Helper()
	return c.await(name, "to exist", func(obj *T) bool { return obj != nil })
}

func (c custom[T]) awaitGone(name string) {
	c.w.Helper()
	c.await(name, "to go", func(obj *T) bool { return obj == nil })
}

// askForSnapshot makes the claim db and the snapshot monday, of a class with this driver and policy.
func (w *world) askForSnapshot(driver string, policy corev1.PersistentVolumeReclaimPolicy) (*volume, *content) {
	w.Helper()
	w.addClass()
	_, v := w.provision("db")
	classes := custom[fakecluster.SnapshotClass]{w.dynamic.Resource(harness.SnapshotAPI.WithResource(fakecluster.SnapshotClasses)), w}
	classes.create(&fakecluster.SnapshotClass{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}, Driver: driver, Policy: policy})
	s := &snapshot{ObjectMeta: metav1.ObjectMeta{Name: "monday"}}
	s.Spec.Class, s.Spec.Source.Claim = w.namespace, "db"
	w.snapshots().create(s)
	s = w.snapshots().await("monday", "to be held", func(s *snapshot) bool {
		return s.Status.Content != "" && (policy == corev1.PersistentVolumeReclaimRetain || slices.Contains(s.Finalizers, "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection"))
	})
	same(w, "the content's name", s.Status.Content, "snapcontent-"+string(s.UID))
	return v, w.contents().await(s.Status.Content, "to be held", func(c *content) bool { return len(c.Finalizers) > 0 })
}

func (w *world) awaitReady(name string) *content {
	w.Helper()
	return w.contents().get(w.snapshots().await(name, "to be ready", func(s *snapshot) bool { return s.Status.Ready }).Status.Content)
}

func restoring(name string) func(*claim) {
	return func(c *claim) {
		c.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new(harness.SnapshotAPI.Group), Kind: "VolumeSnapshot", Name: name}
	}
}

func (w *world) restores(from, want string) {
	w.Helper()
	w.addClaim("restored", restoring(from))
	_, v := w.awaitBound("restored")
	w.diskHolds(v, want)
}

func beingDeleted(c *content) bool {
	return metav1.HasAnnotation(c.ObjectMeta, fakecluster.AnnBeingDeleted)
}

var snapshotCases = []behaviour{
	{"a snapshot keeps its moment, and its data goes with it", func(w *world) {
		v, _ := w.askForSnapshot(harness.Driver, corev1.PersistentVolumeReclaimDelete)
		c := w.awaitReady("monday")
		same(w, "source", c.Spec.Source.Volume, v.Spec.CSI.VolumeHandle)
		same(w, "size", c.Status.RestoreSize, 2<<30)
		w.ok(w.writeDisk(v, "later"))
		w.restores("monday", "db")
		w.snapshots().delete("monday")
		w.snapshots().awaitGone("monday")
		w.contents().awaitGone(c.Name)
		same(w, "the data exists", w.hasSnapshot(c.Status.Handle), false)
	}},
	{"a retained snapshot outlives its content, and binds again by its handle", func(w *world) {
		w.askForSnapshot(harness.Driver, corev1.PersistentVolumeReclaimRetain)
		c := w.awaitReady("monday")
		w.snapshots().delete("monday")
		w.snapshots().awaitGone("monday")
		same(w, "deletion timestamp", w.contents().await(c.Name, "to be annotated", beingDeleted).DeletionTimestamp, nil)
		w.contents().delete(c.Name)
		w.contents().awaitGone(c.Name)
		same(w, "the data exists", w.hasSnapshot(c.Status.Handle), true)

		back, s := &content{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}, Spec: c.Spec}, &snapshot{ObjectMeta: metav1.ObjectMeta{Name: "back"}}
		back.Spec.Ref, s.Spec.Source.Content = corev1.ObjectReference{Namespace: w.namespace, Name: s.Name}, back.Name
		back.Spec.Source.Volume, back.Spec.Source.Snapshot = "", c.Status.Handle
		w.contents().create(back)
		w.snapshots().create(s)
		w.restores("back", "db")
	}},
	{"a content that is deleted under its snapshot stays", func(w *world) {
		w.askForSnapshot(harness.Driver, corev1.PersistentVolumeReclaimDelete)
		c := w.awaitReady("monday")
		w.contents().delete(c.Name)
		w.restores("monday", "db")
		same(w, "is annotated", beingDeleted(w.contents().get(c.Name)), false)
	}},
	{"another driver's snapshot follows its content, holds its claim, and waits for that driver to let go", func(w *world) {
		_, c := w.askForSnapshot("elsewhere.example.com", corev1.PersistentVolumeReclaimDelete)
		w.claims.delete("db")
		w.contents().patch(c.Name, `{"status":{"readyToUse":false,"error":{"message":"full"}}}`, "status")
		w.snapshots().await("monday", "to show the error", func(s *snapshot) bool { return s.Status.Error.Message == "full" })
		w.claims.await("db", "to be held by its snapshot alone", func(c *claim) bool {
			return slices.Equal(c.Finalizers, []string{"snapshot.storage.kubernetes.io/pvc-as-source-protection"})
		})
		w.contents().patch(c.Name, `{"status":{"readyToUse":true,"snapshotHandle":"x","error":null}}`, "status")
		w.awaitReady("monday")
		w.claims.awaitGone("db")

		w.snapshots().delete("monday")
		w.contents().await(c.Name, "to be deleted", func(c *content) bool { return c.DeletionTimestamp != nil && beingDeleted(c) })
		w.snapshots().await("monday", "to wait for its content", func(s *snapshot) bool { return len(s.Finalizers) == 1 })
		w.contents().patch(c.Name, `{"metadata":{"finalizers":null}}`)
		w.snapshots().awaitGone("monday")
	}},
	{"a Pending restore holds its snapshot, and is not filled once that is being deleted", func(w *world) {
		w.askForSnapshot(harness.Driver, corev1.PersistentVolumeReclaimDelete)
		c := w.awaitReady("monday")
		late := w.namespace + "-late"
		w.addClaim("restored", restoring("monday"), func(c *claim) { c.Spec.StorageClassName = &late })
		w.settle()
		w.snapshots().delete("monday")
		w.settle()
		w.addClass(func(class *storagev1.StorageClass) { class.Name = late })
		w.claims.await("restored", "to be passed to its provisioner", func(c *claim) bool { return len(c.Annotations) > 0 })
		w.settle()
		same(w, "phase", w.claims.get("restored").Status.Phase, corev1.ClaimPending)
		same(w, "is annotated", beingDeleted(w.contents().get(c.Name)), false)
		w.claims.delete("restored")
		w.contents().awaitGone(c.Name)
	}},
}
