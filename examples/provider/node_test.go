package main

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

func awaitReadiness(t *testing.T, status corev1.ConditionStatus, text string) {
	t.Helper()
	harness.Eventually(t, "the node's Ready condition to be "+string(status), func() error {
		conditions := need(upper.Client.CoreV1().Nodes().Get(t.Context(), virtualNode, metav1.GetOptions{}))(t).Status.Conditions
		for _, c := range conditions {
			if c.Type == corev1.NodeReady && c.Status == status && strings.Contains(c.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("its conditions are %v", conditions)
	})
}

func TestNode(t *testing.T) {
	proxy := lower.Proxy(t)
	config, _, err := lower.ServiceAccount(t.Context(), "tandem", "syncer")
	check(t, err)
	p := startProvider(t, "--lower-kubeconfig", proxy.Kubeconfig(config), "--check-interval=200ms", "--arch=s390x")

	t.Run("it holds a lease under the manifests, whatever its name", func(t *testing.T) {
		harness.Eventually(t, "the lease", func() error {
			_, err := upper.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), virtualNode, metav1.GetOptions{})
			return err
		})
	})

	t.Run("a pod can choose it by OS and architecture, and gets a lower node of the same", func(t *testing.T) {
		pod := newPod(upper.Namespace(t), "app")
		pod.Spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux", "type": "virtual-kubelet"}
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"riscv64", "s390x"}},
			}}},
		}}}
		pod = create(t, upper, pod)
		awaitPod(t, pod.Namespace, pod.Name, corev1.PodRunning, "")
		want := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "s390x"}
		if got := lowerPodFor(t, pod).Spec.NodeSelector; !maps.Equal(got, want) {
			t.Errorf("the lower pod selects %v, want %v", got, want)
		}
	})

	t.Run("it is NotReady, with the cause, while the lower cluster does not answer", func(t *testing.T) {
		proxy.Cut()
		awaitReadiness(t, corev1.ConditionFalse, "the lower cluster")
		proxy.Restore()
		awaitReadiness(t, corev1.ConditionTrue, "")
	})

	t.Run("a deleted pod outlasts its grace period while the lower cluster does not answer", func(t *testing.T) {
		const retries = "tandem_provider_pod_retries_total"
		pod := create(t, upper, newPod(upper.Namespace(t), "app"))
		pods := upper.Client.CoreV1().Pods(pod.Namespace)
		awaitPod(t, pod.Namespace, pod.Name, corev1.PodRunning, "")
		proxy.Cut()
		before := need(p.metric(retries))(t)
		check(t, pods.Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(1)))
		// The waits between them double from 50ms, and so add up to more than the grace period.
		harness.Eventually(t, "7 tries", func() error { return equal(need(p.metric(retries))(t) >= before+7, true) })
		check(t, equal(need(pods.Get(t.Context(), pod.Name, metav1.GetOptions{}))(t).Status.Phase, corev1.PodRunning))
		proxy.Restore()
		awaitGone(t, upper, pod)
		check(t, equal(len(lowerPodsFor(t, pod)), 0))
	})

	p.stop(t)
}

// awaitWarning waits for a Warning Event on an upper pod.
func awaitWarning(t *testing.T, pod *corev1.Pod, reason, text string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("a %s warning with %q", reason, text), func() error {
		options := metav1.ListOptions{FieldSelector: "type=Warning,reason=" + reason + ",involvedObject.uid=" + string(pod.UID)}
		for _, event := range need(upper.Client.CoreV1().Events(pod.Namespace).List(t.Context(), options))(t).Items {
			if strings.Contains(event.Message, text) {
				return nil
			}
		}
		return errors.New("there is none")
	})
}
