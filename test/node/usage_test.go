package node_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/tandem/tandem/test/harness"
)

const filler = `
apiVersion: v1
kind: Pod
metadata: {name: filler, labels: {app: filler}}
spec:
  nodeSelector: <here>
  volumes: [{name: disk, persistentVolumeClaim: {claimName: data}}]
  containers:
    - name: main
      image: <shell>
      command: [sh, -c, "head -c 256K /dev/zero >/data/file; trap exit TERM; sleep 1d & wait"]
      volumeMounts: [{name: disk, mountPath: /data}]`

// The lower claim and pod have other names, in another namespace.
func TestKubeletPortSaysHowFullTheDisksAre(t *testing.T) {
	parallel(t)
	f := newFixture(t, withKubeletPort()...)
	f.apply(dataClaim, filler, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: monitor}}`)
	pod, token := f.awaitReady("app=filler", 1)[0], f.token("monitor")
	for _, path := range []string{"/metrics", "/stats/summary"} {
		status, _ := f.ask(http.MethodGet, path, "")
		must(t, equal(status, http.StatusUnauthorized))
	}
	f.run("create", "clusterrole", f.id, "--verb=get", "--resource=nodes/metrics,nodes/stats")
	f.run("create", "clusterrolebinding", f.id, "--clusterrole="+f.id, "--serviceaccount="+f.namespace+":monitor")
	awaitAnswer := func(path, text string) (body string) {
		harness.Eventually(t, text, func() error {
			if _, body = f.ask(http.MethodGet, path, token); !strings.Contains(body, text) {
				return errors.New(body)
			}
			return nil
		})
		return body
	}

	awaitAnswer("/metrics", "deploy/lower-usage.yaml")
	_, _, err := lower.Deploy(t.Context(), "lower-usage")
	must(t, err)
	labels := fmt.Sprintf(`{namespace=%q,persistentvolumeclaim="data"}`, f.namespace)
	metrics := awaitAnswer("/metrics", "kubelet_volume_stats_used_bytes"+labels+" 262144\n")
	must(t, errors.Join(equal(strings.Count(metrics, labels), 6), equal(strings.Count(metrics, "{"), 6)))

	var summary stats.Summary
	must(t, json.Unmarshal([]byte(awaitAnswer("/stats/summary", "usedBytes")), &summary))
	must(t, errors.Join(equal(summary.Node.NodeName, f.id), equal(len(summary.Pods), 1)))
	volume := summary.Pods[0].VolumeStats[0]
	must(t, errors.Join(
		equal(summary.Pods[0].PodRef, stats.PodReference{Namespace: f.namespace, Name: pod.Name, UID: string(pod.UID)}),
		equal(volume.Name, "disk"), equal(*volume.PVCRef, stats.PVCReference{Namespace: f.namespace, Name: "data"}),
		equal(*volume.UsedBytes, 256<<10), equal(*volume.CapacityBytes, 1<<20), equal(*volume.InodesUsed, 2)))
}
