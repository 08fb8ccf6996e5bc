package contract

import (
	"os"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/tandem/tandem/test/harness"
)

const (
	hold      = "example.com/hold"
	elsewhere = "elsewhere.example.com" // a provisioner that nothing runs
)

func size(s string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(s)}
}

func with[T any](obj *T, changes []func(*T)) *T {
	for _, change := range changes {
		change(obj)
	}
	return obj
}

// newClaim is of the case's class. Until that or a volume exists, no controller writes to the claim.
func (w *world) newClaim(name string, changes ...func(*claim)) *claim {
	return with(&claim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new(w.namespace),
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: size("2Gi")},
		},
	}, changes)
}

func (w *world) addClaim(name string, changes ...func(*claim)) *claim {
	w.Helper()
	return w.claims.create(w.newClaim(name, changes...))
}

// newVolume fits newClaim.
func (w *world) newVolume(changes ...func(*volume)) *volume {
	return with(&volume{
		ObjectMeta: metav1.ObjectMeta{GenerateName: w.namespace + "-"},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: w.namespace,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:         size("2Gi"),
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: elsewhere, VolumeHandle: "disk"},
			},
		},
	}, changes)
}

func (w *world) addVolume(changes ...func(*volume)) *volume {
	w.Helper()
	return w.volumes.create(w.newVolume(changes...))
}

func reservedFor(c *claim) func(*volume) {
	return func(v *volume) {
		v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: c.Namespace, Name: c.Name, UID: c.UID}
	}
}

func (w *world) classes() objects[*storagev1.StorageClass] {
	return objects[*storagev1.StorageClass]{w.client.StorageV1().StorageClasses(), w}
}

// addClass makes the case's class, for the cluster's provisioner.
func (w *world) addClass(changes ...func(*storagev1.StorageClass)) *storagev1.StorageClass {
	w.Helper()
	return w.classes().create(with(&storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: w.namespace}, Provisioner: harness.Driver,
	}, changes))
}

func waiting(class *storagev1.StorageClass) {
	class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
}

func expandable(class *storagev1.StorageClass) { class.AllowVolumeExpansion = new(true) }

func unserved(class *storagev1.StorageClass) { class.Provisioner = elsewhere }

func (w *world) addPod(name, node string, source corev1.VolumeSource) *corev1.Pod {
	w.Helper()
	return w.pods.create(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			NodeName:   node,
			Containers: []corev1.Container{{Name: "app", Image: "app"}},
			Volumes:    []corev1.Volume{{Name: "data", VolumeSource: source}},
		},
	})
}

func using(claim string) corev1.VolumeSource {
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
}

func (w *world) awaitClaim(name string, phase corev1.PersistentVolumeClaimPhase) *claim {
	w.Helper()
	return w.claims.await(name, "to be "+string(phase), func(c *claim) bool { return c.Status.Phase == phase })
}

func (w *world) awaitVolume(name string, phase corev1.PersistentVolumePhase) *volume {
	w.Helper()
	return w.volumes.await(name, "to be "+string(phase), func(v *volume) bool { return v.Status.Phase == phase })
}

func (w *world) awaitBound(name string) (*claim, *volume) {
	w.Helper()
	c := w.awaitClaim(name, corev1.ClaimBound)
	return c, w.awaitVolume(c.Spec.VolumeName, corev1.VolumeBound)
}

// addPair binds a new claim to a new volume.
func (w *world) addPair(name string, changes ...func(*volume)) (*claim, *volume) {
	w.Helper()
	w.addVolume(append(changes, reservedFor(w.addClaim(name)))...)
	return w.awaitBound(name)
}

// settle takes another claim through its whole life. By then each controller has
// had its turn at what came before, so a case can check that nothing happened.
func (w *world) settle() {
	w.Helper()
	name := "probe-" + rand.String(10)
	w.addClass(func(class *storagev1.StorageClass) { class.Name = name })
	w.addClaim(name, func(c *claim) { c.Spec.StorageClassName = &name })
	_, v := w.awaitBound(name)
	w.claims.delete(name)
	w.volumes.awaitGone(v.Name)
}

// tmpDir makes an empty folder under /tmp, the only place where the stock binder deletes.
func (w *world) tmpDir() string {
	w.Helper()
	dir, err := os.MkdirTemp("/tmp", "tandem-contract-")
	w.ok(err)
	w.Cleanup(func() { w.ok(os.RemoveAll(dir)) })
	return dir
}
