package snapshot

import (
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

type pvc = corev1.PersistentVolumeClaim

const selectedNode = "volume.kubernetes.io/selected-node"

func from(snapshot string) func(*pvc) {
	return func(c *pvc) {
		c.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new(harness.SnapshotAPI.Group), Kind: snapshots.name, Name: snapshot}
	}
}

func cloneOf(claim string) func(*pvc) {
	return func(c *pvc) { c.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: claims.name, Name: claim} }
}

func ofSize(size string) func(*pvc) {
	return func(c *pvc) {
		c.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
	}
}

func ofClass(name string) func(*pvc) { return func(c *pvc) { c.Spec.StorageClassName = &name } }

func toVolume(name string) func(*pvc) { return func(c *pvc) { c.Spec.VolumeName = name } }

// selectedFor plays the scheduler.
func selectedFor(node string) func(*pvc) {
	return func(c *pvc) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, selectedNode, node) }
}

// addClaim is for 1Gi of the class that has the namespace's name.
func (s side) addClaim(name string, edits ...func(*pvc)) {
	s.t.Helper()
	claim := &pvc{ObjectMeta: metav1.ObjectMeta{Name: name}}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	for _, edit := range slices.Concat([]func(*pvc){ofClass(s.namespace), ofSize("1Gi")}, edits) {
		edit(claim)
	}
	_, err := s.Client.CoreV1().PersistentVolumeClaims(s.namespace).Create(s.t.Context(), claim, metav1.CreateOptions{})
	must(s.t, err)
}

func (s side) awaitBound(claim string) object {
	s.t.Helper()
	return s.awaitField(claims, claim, "status.phase", "Bound")
}

// consume does for a waiting lower claim what the scheduler does for its first pod.
func (s side) consume(claim string) {
	s.t.Helper()
	s.get(claims, claim)
	s.patch(claims, claim, `{"metadata":{"annotations":{%q:%q}}}`, selectedNode, lowerNode)
}

func (s side) fileOf(claim string) string {
	s.t.Helper()
	return s.storage.Driver.Dir(s.get(volumes, s.awaitBound(claim).text("spec.volumeName")).text("spec.csi.volumeHandle")) + "/data"
}

func (s side) write(claim, text string) {
	s.t.Helper()
	must(s.t, os.WriteFile(s.fileOf(claim), []byte(text), 0o600))
}

func (s side) assertHolds(claim, want string) {
	s.t.Helper()
	if got, err := os.ReadFile(s.fileOf(claim)); string(got) != want {
		s.t.Fatalf("claim %s holds %q, and not %q: %v", claim, got, want, err)
	}
}

// awaitEvent waits for one of the syncer's. Those on an object without a namespace are in the namespace default.
func (s side) awaitEvent(about, reason, text string) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("Event %s with %q on %s", reason, text, about), func() (said []string, _ error) {
		list, err := s.Client.CoreV1().Events(s.namespace).List(s.t.Context(), metav1.ListOptions{FieldSelector: "source=tandem-syncer,involvedObject.name=" + about})
		for _, event := range list.Items {
			said = append(said, event.Reason+": "+event.Message)
		}
		return said, err
	}, func(said []string) bool {
		return slices.ContainsFunc(said, func(line string) bool { return strings.HasPrefix(line, reason+":") && strings.Contains(line, text) })
	})
}

func (s side) said(about, text string) bool {
	for _, event := range s.list(kind{GroupVersionResource: claims.GroupVersion().WithResource("events"), namespaced: true}) {
		if event.text("involvedObject.name") == about && strings.Contains(event.text("message"), text) {
			return true
		}
	}
	return false
}

func (f *fixture) reserve(volume, namespace, claim string) {
	f.Helper()
	f.up.patch(volumes, volume, `{"spec":{"claimRef":{"namespace":%q,"name":%q,"uid":null,"resourceVersion":null}}}`, namespace, claim)
}

func (f *fixture) addFreeVolume() {
	f.Helper()
	f.down.create(volumes, f.id, `"spec":{"storageClassName":%q,"accessModes":["ReadWriteOnce"],"capacity":{"storage":"1Gi"},
		"csi":{"driver":%q,"volumeHandle":"other"}}`, f.id, harness.Driver)
	f.down.awaitField(volumes, f.id, "status.phase", "Available")
}
