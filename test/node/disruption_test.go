package node_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

// job's first pod waits, and exits 0 on SIGTERM. Its second does the work.
const job = `
apiVersion: batch/v1
kind: Job
metadata: {name: work}
spec:
  template:
    spec:
      nodeSelector: <here>
      restartPolicy: Never
      containers:
        - name: work
          image: <shell>
          command:
            - sh
            - -c
            - if [ -e /data/log ]; then echo done >>/data/log; else trap 'exit 0' TERM; echo begun >/data/log; sleep 1d & wait; fi
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`

// onlyDisruptions makes job fail unless its first pod has DisruptionTarget.
const onlyDisruptions = `
  backoffLimit: 0
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]}`

// evictBelow sends what a drain of the lower node sends.
func (f *fixture) evictBelow(pod corev1.Pod) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: f.below(pod).Name}}
	return lower.Client.CoreV1().Pods(f.id).EvictV1(f.t.Context(), eviction)
}

func (f *fixture) deleteBelow(pod corev1.Pod) error {
	return lower.Client.CoreV1().Pods(f.id).Delete(f.t.Context(), f.below(pod).Name, metav1.DeleteOptions{})
}

func TestJobWhoseLowerPodIsStoppedIsRetried(t *testing.T) {
	parallel(t)
	f := newFixture(t)
	for name, c := range map[string]struct {
		manifest string
		stop     func(*fixture, corev1.Pod) error
	}{
		"evicted":                        {job, (*fixture).evictBelow},
		"evicted, with a failure policy": {job + onlyDisruptions, (*fixture).evictBelow},
		"deleted, with a failure policy": {job + onlyDisruptions, (*fixture).deleteBelow},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := f.tenant(t)
			f.apply(dataClaim, c.manifest)
			f.awaitFile("log", "begun")
			must(t, c.stop(f, f.awaitReady("job-name=work", 1)[0]))

			ended := func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed }
			var status batchv1.JobStatus
			harness.Eventually(t, "the Job to end", func() error {
				status = need(upper.Client.BatchV1().Jobs(f.namespace).Get(t.Context(), "work", metav1.GetOptions{}))(t).Status
				return equal(slices.ContainsFunc(status.Conditions, ended), true)
			})
			if log := need(f.read("log"))(t); log != "begun\ndone\n" || status.Succeeded != 1 {
				t.Errorf("the Job's pods wrote %q, and it has %s", log, status.String())
			}
		})
	}
}

const replicas = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web, guarded: "yes"}}
    spec:
      nodeSelector: <here>
      containers: [{name: web, image: <shell>, command: [sh, -c, "trap exit TERM; sleep 1d & wait"]}]`

func budget(rule string) string {
	return `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {selector: {matchLabels: {guarded: "yes"}}, ` + rule + `}`
}

func (f *fixture) lowerBudgets() []policyv1.PodDisruptionBudget {
	return need(lower.Client.PolicyV1().PodDisruptionBudgets(f.id).List(f.t.Context(), metav1.ListOptions{}))(f.t).Items
}

// awaitLowerBudget waits until a refusal below can only be for lack of healthy pods, not for a count that is behind.
func (f *fixture) awaitLowerBudget(healthy, desired int32) {
	f.t.Helper()
	harness.Eventually(f.t, fmt.Sprintf("a lower budget that needs %d of %d pods", desired, healthy), func() error {
		budgets := f.lowerBudgets()
		if len(budgets) != 1 {
			return fmt.Errorf("there are %d", len(budgets))
		}
		b := budgets[0]
		return errors.Join(
			equal(b.Status.ObservedGeneration, b.Generation),
			equal(b.Status.CurrentHealthy, healthy), equal(b.Status.DesiredHealthy, desired))
	})
}

func (f *fixture) checkRefused(pod corev1.Pod) {
	f.t.Helper()
	if err := f.evictBelow(pod); !apierrors.IsTooManyRequests(err) || !strings.Contains(err.Error(), "disruption budget") {
		f.t.Fatalf("evicting the lower pod of %s gave %v, want a refusal for the budget", pod.Name, err)
	}
}

func TestLowerEvictionRespectsTheUpperBudget(t *testing.T) {
	parallel(t)
	f := newFixture(t)
	f.apply(replicas, budget("minAvailable: 2"))
	pods := f.awaitReady("app=web", 2)
	f.run("cordon", f.id) // So that no replacement makes the budget whole again.

	t.Log("Both pods are needed.")
	f.awaitLowerBudget(2, 2)
	f.checkRefused(pods[0])
	f.checkRefused(pods[1])

	t.Log("One may go, and goes upstairs too. The other stays, before and after the upper cluster has heard of that.")
	f.apply(budget("maxUnavailable: 50%"))
	f.awaitLowerBudget(2, 1)
	must(t, f.evictBelow(pods[0]))
	f.checkRefused(pods[1])
	f.awaitGone(pods[0])
	f.awaitLowerBudget(1, 1)
	f.checkRefused(pods[1])

	t.Log("A healthy pod on another upper node frees the last one.")
	f.apply(budget("minAvailable: 1"), `
apiVersion: v1
kind: Pod
metadata: {name: elsewhere, labels: {guarded: "yes"}}
spec: {nodeName: elsewhere, containers: [{name: web, image: <shell>}]}`)
	f.run("patch", "pod/elsewhere", "--subresource=status", "--patch", `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)
	harness.Eventually(t, "the lower budget to go", func() error { return equal(len(f.lowerBudgets()), 0) })
	must(t, f.evictBelow(pods[1]))
	f.awaitGone(pods[1])
}
