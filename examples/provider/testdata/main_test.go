// This tests the provider that docs/provider.md builds. Copy it beside that main.go.

package main

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tandem/tandem/syncer/syncertest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestPodRunsWithADisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(_ any, err error) {
			if t.Helper(); err != nil {
				t.Fatal(err)
			}
		}
		pair, err := syncertest.Start(t.Context(), options, syncertest.Options{LowerBinding: "WaitForFirstConsumer"})
		must(pair, err)
		go run(t.Context(), pair.Upper, pair.Lower)

		claim, pod, core := &corev1.PersistentVolumeClaim{}, &corev1.Pod{}, pair.Upper.Client.CoreV1()
		must(nil, yaml.Unmarshal([]byte(`{metadata: {name: db},
  spec: {storageClassName: edge, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`), claim))
		must(nil, yaml.Unmarshal([]byte(`{metadata: {name: app}, spec: {nodeSelector: {kubernetes.io/hostname: edge-1},
  containers: [{name: app, image: app}], volumes: [{name: data, persistentVolumeClaim: {claimName: db}}]}}`), pod))
		must(core.PersistentVolumeClaims("default").Create(t.Context(), claim, metav1.CreateOptions{}))
		must(core.Pods("default").Create(t.Context(), pod, metav1.CreateOptions{}))
		time.Sleep(time.Minute) // In a synctest bubble, that takes no time.

		must(pair.Disk("default", "db"))
		if pod, err = core.Pods("default").Get(t.Context(), "app", metav1.GetOptions{}); err != nil || pod.Status.Phase != corev1.PodRunning {
			t.Errorf("the pod is %v: %v", pod, err)
		}
	})
}
