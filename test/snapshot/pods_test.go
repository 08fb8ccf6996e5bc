package snapshot

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func podOf(namespace, claim string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "app"}}
	use := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: use}}}
	return pod
}

// schedulePlaceholders does for the claims of the namespace's placeholders what the scheduler would do.
func (s side) schedulePlaceholders() error {
	api, patch := s.Client.CoreV1(), fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, selectedNode, lowerNode)
	list, err := api.Pods(s.namespace).List(s.t.Context(), metav1.ListOptions{LabelSelector: "tandem.internal/placeholder"})
	for _, pod := range list.Items {
		for _, volume := range pod.Spec.Volumes {
			name := volume.PersistentVolumeClaim.ClaimName
			_, failed := api.PersistentVolumeClaims(s.namespace).
				Patch(s.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
			err = errors.Join(err, failed)
		}
	}
	return err
}

// letFill schedules placeholders until a lower claim is Bound.
func (s side) letFill(claim string) {
	s.t.Helper()
	await(s.t, "a placeholder to have claim "+claim+" filled", func() (object, error) {
		found, err := s.client(claims).Get(s.t.Context(), claim, metav1.GetOptions{})
		return object{found}, errors.Join(err, s.schedulePlaceholders())
	}, func(o object) bool { return o.text("status.phase") == "Bound" })
}

// assertPodGets schedules placeholders until a pod is prepared for a claim, and reads the disk that the pod would get.
func (r *running) assertPodGets(below side, claim, want string) {
	r.t.Helper()
	var prepared *corev1.Pod
	harness.Eventually(r.t, "a pod to get claim "+claim, func() (err error) {
		if prepared, err = r.PreparePod(r.t.Context(), podOf(below.namespace, claim)); err != nil {
			return errors.Join(err, below.schedulePlaceholders())
		}
		return nil
	})
	name := prepared.Spec.Volumes[0].PersistentVolumeClaim.ClaimName
	if below.get(claims, name).text("spec.volumeName") == "" {
		r.t.Fatalf("a pod gets lower claim %s, which has no disk", name)
	}
	below.assertHolds(name, want)
}

func (r *running) assertPodWaits(namespace, claim string) {
	r.t.Helper()
	if _, err := r.PreparePod(r.t.Context(), podOf(namespace, claim)); err == nil || errors.Is(err, syncer.ErrPermanent) {
		r.t.Fatalf("PreparePod returned %v, want a transient error", err)
	}
}
