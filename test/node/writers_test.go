package node_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/test/harness"
)

// writer's init container appends its pod's name to a file until it is killed, which takes its whole grace period.
const writer = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: writer}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: writer}}
  template:
    metadata: {labels: {app: writer}}
    spec:
      nodeSelector: <here>
      terminationGracePeriodSeconds: 10
      initContainers:
        - name: migrate
          image: <shell>
          command: [sh, -c, "until [ -e /data/enough ]; do uname -n >>/data/writers; sleep 0.5; done"]
          volumeMounts: [{name: data, mountPath: /data}]
      containers: [{name: app, image: <shell>, command: [sleep, 1d]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`

func (f *fixture) awaitWriter(other string) (pod corev1.Pod) {
	f.t.Helper()
	harness.Eventually(f.t, "a new pod", func() error {
		pods := slices.DeleteFunc(f.pods("app=writer"), func(pod corev1.Pod) bool { return pod.Name == other })
		if len(pods) > 0 {
			pod = pods[0]
		}
		return equal(len(pods), 1)
	})
	f.awaitFile("writers", pod.Name)
	return pod
}

// checkTurns waits for the successor of a pod to write, and checks that the two never wrote by turns.
func (f *fixture) checkTurns(first corev1.Pod) {
	f.t.Helper()
	second := f.awaitWriter(first.Name)
	if f.below(first) != nil {
		f.t.Error("the second pod writes while the first one's lower pod is there")
	}
	turns := slices.Compact(strings.Fields(need(f.read("writers"))(f.t)))
	must(f.t, equal(strings.Join(turns, " "), first.Name+" "+second.Name))
	f.run("delete", "deployment/writer", "--wait=false")
}

func TestOldAndNewPodNeverWriteAtOnce(t *testing.T) {
	parallel(t)
	f := newFixture(t)

	t.Run("an upper pod stays until its lower pod has gone", func(t *testing.T) {
		t.Parallel()
		f := f.tenant(t)
		f.apply(dataClaim, writer)
		first := f.awaitWriter("")
		f.run("rollout", "restart", "deployment/writer")
		f.awaitGone(first)
		if f.below(first) != nil {
			t.Error("the upper pod went before its lower pod")
		}
		f.checkTurns(first)
	})

	t.Run("if it is removed by force, its successor does not get the disk", func(t *testing.T) {
		t.Parallel()
		f := f.tenant(t)
		f.apply(dataClaim, writer)
		first := f.awaitWriter("")
		f.run("delete", "pod/"+first.Name, "--force")
		f.checkTurns(first)
	})
}
