package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/test/harness"
)

// side acts as a cluster's administrator in one namespace.
type side struct {
	t *testing.T
	*site
	namespace string
}

func (s side) in(namespace string) side { return side{s.t, s.site, namespace} }

func (s side) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s side) claims() typedcore.PersistentVolumeClaimInterface {
	return s.Client.CoreV1().PersistentVolumeClaims(s.namespace)
}
func (s side) volumes() typedcore.PersistentVolumeInterface {
	return s.Client.CoreV1().PersistentVolumes()
}
func (s side) pods() typedcore.PodInterface { return s.Client.CoreV1().Pods(s.namespace) }

func (s side) addClass(name, provisioner string, edit func(*class)) {
	s.t.Helper()
	c := &class{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, AllowVolumeExpansion: ptr.To(true)}
	if edit != nil {
		edit(c)
	}
	_, err := s.Client.StorageV1().StorageClasses().Create(s.t.Context(), c, metav1.CreateOptions{})
	s.must(err)
}

func storage(size string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
}

func ofClass(name string) func(*pvc)  { return func(c *pvc) { c.Spec.StorageClassName = &name } }
func toVolume(name string) func(*pvc) { return func(c *pvc) { c.Spec.VolumeName = name } }

const selectedNode = "volume.kubernetes.io/selected-node"

// selectedFor plays the scheduler, for tests that must choose the moment.
func selectedFor(node string) func(*pvc) {
	return func(c *pvc) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, selectedNode, node) }
}

// newClaim is for 1Gi of the class that has the namespace's name.
func (s side) newClaim(name string, edits ...func(*pvc)) *pvc {
	claim := &pvc{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &s.namespace,
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: storage("1Gi")},
	}}
	for _, edit := range edits {
		edit(claim)
	}
	return claim
}

func (s side) addClaim(name string, edits ...func(*pvc)) *pvc {
	s.t.Helper()
	claim, err := s.claims().Create(s.t.Context(), s.newClaim(name, edits...), metav1.CreateOptions{})
	s.must(err)
	return claim
}

// addVolume makes a retained NFS volume of 1Gi by hand.
func (s side) addVolume(name string, edits ...func(*pv)) *pv {
	s.t.Helper()
	volume := &pv{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		PersistentVolumeSource: corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nfs.example.com", Path: "/" + name}},
		StorageClassName:       s.namespace,
		AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Capacity:               storage("1Gi"),
	}}
	for _, edit := range edits {
		edit(volume)
	}
	volume, err := s.volumes().Create(s.t.Context(), volume, metav1.CreateOptions{})
	s.must(err)
	return volume
}

func (s side) newPod(name string, claims ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	for i, claim := range claims {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("v", i), VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
	return pod
}

// addPod limits the scheduler to the given node, if there is one.
func (s side) addPod(pod *corev1.Pod, node string) *corev1.Pod {
	s.t.Helper()
	pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Spec: *pod.Spec.DeepCopy()}
	if pod.Spec.NodeSelector = nil; node != "" {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	}
	pod, err := s.pods().Create(s.t.Context(), pod, metav1.CreateOptions{})
	s.must(err)
	return pod
}

func (s side) deletePod(name string) {
	s.t.Helper()
	s.must(s.pods().Delete(s.t.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0)}))
}

func await[T any](s side, what string, get func() (T, error), holds func(T) bool) (obj T) {
	s.t.Helper()
	harness.Eventually(s.t, what, func() (err error) {
		if obj, err = get(); err == nil && !holds(obj) {
			return fmt.Errorf("it is %.3000s", fmt.Sprint(obj))
		}
		return err
	})
	return obj
}

func (s side) awaitClaim(name, what string, holds func(*pvc) bool) *pvc {
	s.t.Helper()
	return await(s, "claim "+name+" "+what, func() (*pvc, error) { return s.claims().Get(s.t.Context(), name, metav1.GetOptions{}) }, holds)
}

func (s side) awaitVolume(name, what string, holds func(*pv) bool) *pv {
	s.t.Helper()
	return await(s, "volume "+name+" "+what, func() (*pv, error) { return s.volumes().Get(s.t.Context(), name, metav1.GetOptions{}) }, holds)
}

func (s side) awaitPod(name, what string, holds func(*corev1.Pod) bool) *corev1.Pod {
	s.t.Helper()
	return await(s, "pod "+name+" "+what, func() (*corev1.Pod, error) { return s.pods().Get(s.t.Context(), name, metav1.GetOptions{}) }, holds)
}

func (s side) awaitScheduled(name string) *corev1.Pod {
	s.t.Helper()
	return s.awaitPod(name, "to be scheduled", func(p *corev1.Pod) bool { return p.Spec.NodeName != "" })
}

// claim and volume wait for the object to exist.
func (s side) claim(name string) *pvc {
	s.t.Helper()
	return s.awaitClaim(name, "to exist", func(*pvc) bool { return true })
}

func (s side) volume(name string) *pv {
	s.t.Helper()
	return s.awaitVolume(name, "to exist", func(*pv) bool { return true })
}

func (s side) awaitBound(name string) *pvc {
	s.t.Helper()
	return s.awaitClaim(name, "to be Bound", func(c *pvc) bool { return c.Status.Phase == corev1.ClaimBound })
}

func (s side) awaitPhase(volume string, phase corev1.PersistentVolumePhase) *pv {
	s.t.Helper()
	return s.awaitVolume(volume, "to be "+string(phase), func(v *pv) bool { return v.Status.Phase == phase })
}

func (s side) awaitPolicy(volume string, policy corev1.PersistentVolumeReclaimPolicy) *pv {
	s.t.Helper()
	return s.awaitVolume(volume, "to have policy "+string(policy), func(v *pv) bool { return v.Spec.PersistentVolumeReclaimPolicy == policy })
}

func (s side) awaitCapacity(name, size string) *pvc {
	s.t.Helper()
	return s.awaitClaim(name, "to have "+size, func(c *pvc) bool {
		return c.Status.Capacity.Storage().String() == size && condition(c, corev1.PersistentVolumeClaimResizing) == nil &&
			condition(c, corev1.PersistentVolumeClaimControllerResizeError) == nil
	})
}

func condition(claim *pvc, kind corev1.PersistentVolumeClaimConditionType) *corev1.PersistentVolumeClaimCondition {
	for _, c := range claim.Status.Conditions {
		if c.Type == kind {
			return &c
		}
	}
	return nil
}

func absent[T any](_ T, err error) error {
	if err == nil {
		return errors.New("it is still there")
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (s side) awaitNoClaim(name string) {
	s.t.Helper()
	harness.Eventually(s.t, "claim "+name+" to go", func() error { return absent(s.claims().Get(s.t.Context(), name, metav1.GetOptions{})) })
}

func (s side) awaitNoVolume(name string) {
	s.t.Helper()
	harness.Eventually(s.t, "volume "+name+" to go", func() error { return absent(s.volumes().Get(s.t.Context(), name, metav1.GetOptions{})) })
}

func (s side) allClaims() []pvc {
	s.t.Helper()
	list, err := s.claims().List(s.t.Context(), metav1.ListOptions{})
	s.must(err)
	return list.Items
}

func (s side) patchClaim(name, format string, args ...any) {
	s.t.Helper()
	_, err := s.claims().Patch(s.t.Context(), name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
	s.must(err)
}

func (s side) patchVolume(name, format string, args ...any) {
	s.t.Helper()
	_, err := s.volumes().Patch(s.t.Context(), name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
	s.must(err)
}

func (s side) resize(name, size string) {
	s.t.Helper()
	s.patchClaim(name, `{"spec":{"resources":{"requests":{"storage":%q}}}}`, size)
}

func (s side) setPolicy(volume string, policy corev1.PersistentVolumeReclaimPolicy) {
	s.t.Helper()
	s.patchVolume(volume, `{"spec":{"persistentVolumeReclaimPolicy":%q}}`, policy)
}

// deleteClaim waits until the claim has gone.
func (s side) deleteClaim(name string) {
	s.t.Helper()
	uid := s.claim(name).UID
	s.must(s.claims().Delete(s.t.Context(), name, metav1.DeleteOptions{}))
	harness.Eventually(s.t, "claim "+name+" to go", func() error {
		claim, err := s.claims().Get(s.t.Context(), name, metav1.GetOptions{})
		if err == nil && claim.UID != uid {
			return nil
		}
		return absent(claim, err)
	})
}

func (s side) deleteVolume(name string) {
	s.t.Helper()
	s.must(s.volumes().Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

// forceOutVolume deletes a volume in spite of its finalizers.
func (s side) forceOutVolume(name string) {
	s.t.Helper()
	s.deleteVolume(name)
	_, err := s.volumes().Patch(s.t.Context(), name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	if !apierrors.IsNotFound(err) {
		s.must(err)
	}
	s.awaitNoVolume(name)
}

// events returns the syncer's Events on a claim of this namespace.
func (s side) events(name string) ([]corev1.Event, error) {
	list, err := s.Client.CoreV1().Events(s.namespace).List(s.t.Context(), metav1.ListOptions{FieldSelector: "source=tandem-syncer,involvedObject.name=" + name})
	return list.Items, err
}

func (s side) awaitEvent(name, reason, text string) (found corev1.Event) {
	s.t.Helper()
	await(s, fmt.Sprintf("Event %s with %q on %s", reason, text, name), func() ([]corev1.Event, error) { return s.events(name) }, func(all []corev1.Event) bool {
		for _, found = range all {
			if found.Reason == reason && strings.Contains(found.Message, text) {
				return true
			}
		}
		return false
	})
	return found
}

func (s side) awaitVolumeEvent(name, reason, text string) {
	s.t.Helper()
	s.in(metav1.NamespaceDefault).awaitEvent(name, reason, text)
}

// file is data on a disk.
type file struct {
	t             *testing.T
	path, content string
	// volume is the lower volume.
	volume string
}

func (s side) fileOf(claim string) file {
	s.t.Helper()
	volume := s.volume(s.awaitBound(claim).Spec.VolumeName)
	return file{t: s.t, path: filepath.Join(s.disks.Dir(volume), "data"), content: volume.Name, volume: volume.Name}
}

// write puts a file on the disk of a lower claim.
func (s side) write(claim string) file {
	s.t.Helper()
	data := s.fileOf(claim)
	s.must(os.WriteFile(data.path, []byte(data.content), 0o600))
	return data
}

// assertHolds fails unless a lower claim's disk has the data, or a copy of it.
func (s side) assertHolds(claim string, data file) {
	s.t.Helper()
	data.path = s.fileOf(claim).path
	data.assertIntact()
}

func (f file) check() error {
	got, err := os.ReadFile(f.path)
	switch {
	case err != nil:
		return fmt.Errorf("the data of %s is gone: %w", f.volume, err)
	case string(got) != f.content:
		return fmt.Errorf("the data of %s is gone: read %q", f.volume, got)
	}
	return nil
}

func (f file) assertIntact() {
	f.t.Helper()
	if err := f.check(); err != nil {
		f.t.Fatal(err)
	}
}

func (f file) awaitDestroyed() {
	f.t.Helper()
	harness.Eventually(f.t, "disk "+f.volume+" to be destroyed", func() error {
		if _, err := os.Stat(f.path); !os.IsNotExist(err) {
			return errors.New("its file is still there")
		}
		return nil
	})
}

func (s side) awaitDisks(n int) {
	s.t.Helper()
	await(s, fmt.Sprint(n, " disks"), func() ([]harness.Disk, error) { return s.disks.Disks(s.namespace), nil }, func(all []harness.Disk) bool { return len(all) == n })
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func none(t testing.TB, what string, requests harness.Requests) {
	t.Helper()
	if len(requests) > 0 {
		t.Errorf("there should be no %s, but there were:\n%s", what, requests)
	}
}

func wantError[T any](_ T, err error) error {
	if err == nil {
		return errors.New("the request is still accepted")
	}
	return nil
}
