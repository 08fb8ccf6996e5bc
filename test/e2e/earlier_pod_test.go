package e2e

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestPreparePodKeepsAClaimFromAPodWhileAnEndedOnesLowerPodHasIt(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	for _, claim := range []string{"db", "other"} {
		f.up.addClaim(claim)
		f.up.awaitBound(claim)
	}
	const nowhere = "nowhere" // No kubelet changes these pods.
	add := func(name, claim string) *corev1.Pod { return f.up.addPod(f.up.newPod(name, claim), nowhere) }
	sendDown := func(pod *corev1.Pod) *corev1.Pod {
		prepared := r.preparePod(pod)
		prepared.ObjectMeta = metav1.ObjectMeta{Name: pod.Name, Labels: prepared.Labels, Annotations: prepared.Annotations}
		created, err := f.down.pods().Create(t.Context(), prepared, metav1.CreateOptions{})
		f.down.must(err)
		return created
	}
	finish := func(s side, name string) {
		patch := []byte(`{"status":{"phase":"Failed"}}`)
		_, err := s.pods().Patch(t.Context(), name, "application/merge-patch+json", patch, metav1.PatchOptions{}, "status")
		s.must(err)
	}
	assertWaitsFor := func(pod, earlier *corev1.Pod) {
		t.Helper()
		_, err := r.PreparePod(t.Context(), pod)
		if err == nil || errors.Is(err, syncer.ErrPermanent) || !strings.Contains(err.Error(), "/"+earlier.Name+" still has it") {
			t.Fatalf("pod %s got %v, want a passing error that names lower pod %s", pod.Name, err, earlier.Name)
		}
	}

	t.Log("Pods that exist upstairs share a claim.")
	first, second, next := sendDown(add("first", "db")), sendDown(add("second", "db")), add("next", "db")

	t.Log("A pod that has its claim to itself costs one list of lower pods.")
	lists := func() int {
		return len(r.requests().Where(func(q harness.Request) bool { return q.Verb == "list" && q.Resource == "pods" }))
	}
	bystander, before := add("bystander", "other"), lists()
	r.preparePod(bystander)
	equal(t, "lists of pods", lists()-before, 1)

	t.Log("One of those that share is deleted. That holds up no other claim, and a new pod of its name changes nothing.")
	f.up.deletePod("first")
	assertWaitsFor(next, first)
	r.preparePod(bystander)
	assertWaitsFor(add("first", "db"), first)
	assertWaitsFor(next, first)
	f.down.deletePod("first")
	r.preparePod(next)

	t.Log("The other fails upstairs. The claim is free once its lower pod has ended too.")
	finish(f.up, "second")
	assertWaitsFor(next, second)
	finish(f.down, "second")
	r.preparePod(next)
}
