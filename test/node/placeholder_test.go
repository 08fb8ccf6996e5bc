package node_test

import (
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

// soleUser's disk admits one pod at a time, so that a placeholder which stayed would keep it from running.
const soleUser = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: held, accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  nodeSelector: <here>
  restartPolicy: Never
  containers:
    - {name: app, image: <shell>, command: [sh, -c, "uname -n >>/data/starts"], volumeMounts: [{name: data, mountPath: /data}]}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`

func TestPlaceholderRunsNothingAndLeavesTheDiskFree(t *testing.T) {
	parallel(t)
	ctx, classes := t.Context(), lower.Client.StorageV1().StorageClasses()
	class := need(classes.Get(ctx, "disks", metav1.GetOptions{}))(t)
	class.ObjectMeta, class.Parameters = metav1.ObjectMeta{Name: "held"}, map[string]string{harness.ParamHold: harness.HoldProvisioning}
	need(classes.Create(ctx, class, metav1.CreateOptions{}))(t)
	class = need(upper.Client.StorageV1().StorageClasses().Get(ctx, "tandem", metav1.GetOptions{}))(t)
	class.ObjectMeta = metav1.ObjectMeta{Name: "held"}
	need(upper.Client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}))(t)
	// The kubelet would refuse a placeholder whose image runs as root, and so never try its command.
	must(t, node.AddImage(ctx, harness.Image{Name: "localhost/user:1", User: 1000}))
	f := newFixture(t, "--class", "held=held", "--placeholder-image", "localhost/user:1")

	t.Log("The provider is down when the disk is made, so nothing deletes the placeholder before the kubelet has tried it.")
	f.apply(soleUser)
	harness.Eventually(t, "the disk to be under way", func() error { return equal(storage.Held("held"), 1) })
	f.provider.Kill()
	storage.Release("held")
	var ended *corev1.ContainerStateTerminated
	harness.Eventually(t, "the kubelet to try the placeholder", func() error {
		placeholder := need(lower.Client.CoreV1().Pods(f.id).List(ctx, metav1.ListOptions{}))(t).Items[0]
		for _, container := range placeholder.Status.ContainerStatuses {
			for _, state := range []corev1.ContainerState{container.State, container.LastTerminationState} {
				if ended = state.Terminated; ended != nil {
					return nil
				}
			}
		}
		return fmt.Errorf("it has %s", placeholder.Status.String())
	})
	must(t, equal(ended.Reason, "StartError"))
	must(t, equal(len(need(os.ReadDir(storage.Disks(f.id)[0].Dir))(t)), 0))

	f.startProvider()
	f.awaitFile("starts", "app")
	harness.Eventually(t, "only the real pod to be left", func() error {
		return equal(len(need(lower.Client.CoreV1().Pods(f.id).List(ctx, metav1.ListOptions{}))(t).Items), 1)
	})
}
