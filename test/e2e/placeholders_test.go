package e2e

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/test/harness"
)

const placeholderLabel = "tandem.internal/placeholder"

// holdPlaceholders keeps the scheduler from the namespace's placeholders, as if the cluster were full. See letFill.
func (s side) holdPlaceholders() {
	harness.MutatingWebhook(s.t, s.Cluster, "pods", harness.InNamespace(s.namespace), func(p *corev1.Pod) error {
		if p.ResourceVersion == "" && p.Labels[placeholderLabel] != "" {
			p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/test"}}
		}
		return nil
	})
}

func (s side) placeholders() ([]corev1.Pod, error) {
	list, err := s.pods().List(s.t.Context(), metav1.ListOptions{LabelSelector: placeholderLabel})
	return list.Items, err
}

func (s side) awaitPlaceholders(n int) []corev1.Pod {
	s.t.Helper()
	return await(s, fmt.Sprint(n, " placeholders"), s.placeholders, func(all []corev1.Pod) bool { return len(all) == n })
}

// letFill lets the held placeholders be scheduled, until a lower claim is Bound.
func (s side) letFill(claim string) {
	s.t.Helper()
	ungate := []byte(`{"spec":{"schedulingGates":null}}`)
	await(s, "a placeholder to have claim "+claim+" filled", func() (*pvc, error) {
		held, err := s.placeholders()
		for _, p := range slices.DeleteFunc(held, func(p corev1.Pod) bool { return len(p.Spec.SchedulingGates) == 0 }) {
			_, failed := s.pods().Patch(s.t.Context(), p.Name, types.MergePatchType, ungate, metav1.PatchOptions{})
			err = errors.Join(err, failed)
		}
		found, failed := s.claims().Get(s.t.Context(), claim, metav1.GetOptions{})
		return found, errors.Join(err, failed)
	}, func(c *pvc) bool { return c.Status.Phase == corev1.ClaimBound })
}
