package move_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer/usage"
	"github.com/tandem/tandem/test/harness"
)

// Only the claim busy has the same name below. A stranger in west has that name too.
func TestDfShowsMountedDisksUnderTheirUpperNames(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "mapped-")
	f.seed("busy", claimSpec("waits", "8Mi"), "head -c 6M /dev/zero >file")
	f.seed("idle", claimSpec("waits", "8Mi"), "head -c 1M /dev/zero >file")
	f.run(east, newPod(f.namespace, "app", "busy"))
	renamed := &pvc{ObjectMeta: metav1.ObjectMeta{Name: "renamed"}, Spec: claimSpec("waits", "4Mi")}
	_, err := upper.Client.CoreV1().PersistentVolumeClaims(f.namespace).Create(f.ctx, renamed, metav1.CreateOptions{})
	f.must(err)
	f.addLowerNamespace(west, nil)
	stranger := &pvc{ObjectMeta: metav1.ObjectMeta{Name: "busy"}, Spec: claimSpec("waits", "2Mi")}
	_, err = west.Client.CoreV1().PersistentVolumeClaims(f.namespace).Create(f.ctx, stranger, metav1.CreateOptions{})
	f.must(err)
	f.addPod(west, newPod(f.namespace, "stranger", "busy"))
	other := newPod(f.namespace, "other", "renamed")
	other.Spec.NodeSelector = map[string]string{"kubernetes.io/hostname": west.virtualNode()}
	f.addPod(upper, other)
	other = f.awaitScheduled("other", west)
	other.Spec.NodeSelector = nil
	f.run(west, other)

	kubeconfig, table := f.kubeconfig(asAdmin), ""
	harness.Eventually(t, "the kubelets to measure", func() (err error) {
		if table, _, err = f.tandem(kubeconfig, "df"); err == nil && strings.Count(table, "<unknown>") != 5 {
			err = errors.New(table)
		}
		return err
	})
	f.assertMatches(table, `^NAME +OWNER +SIZE +USED +AVAILABLE +USE% +INODES +IUSE%\n`+
		`busy +east +8Mi +6.0Mi +2.0Mi +75% +2 +1%\nidle +east +8Mi( +<unknown>){5}\nrenamed +west +4Mi +0 +4.0Mi +0% +1 +1%\n$`)

	out, _, err := f.tandem(kubeconfig, "df", "-A", "-o", "json")
	f.must(err)
	var all struct {
		Items []struct {
			Namespace, Name string
			usage.Stats
		}
	}
	f.must(json.Unmarshal([]byte(out), &all))
	var used []string
	for _, item := range all.Items {
		if bytes, known := item.Metrics()["kubelet_volume_stats_used_bytes"]; item.Namespace == f.namespace {
			used = append(used, fmt.Sprint(item.Name, " ", bytes, " ", known))
		}
	}
	equal(t, "used bytes", strings.Join(used, ", "), "busy 6291456 true, idle 0 false, renamed 0 true")

	credentials := map[*site]*rest.Config{upper: upper.Config, east: east.Config, west: west.asMover}
	out, _, err = f.tandem(f.kubeconfig(func(s *site) *rest.Config { return credentials[s] }), "df")
	f.refused(err, `the lower cluster of "west"`, "nodes/proxy")
	f.assertMatches(out, `busy +east +8Mi +6.0Mi.*\n.*\nrenamed +west +4Mi( +<unknown>){5}\n`)

	asSyncer := kubernetes.NewForConfigOrDie(west.asSyncer)
	_, err = usage.List(f.ctx, asSyncer, "west", "")
	f.refused(err, "nodes/proxy")
	_, _, err = west.Deploy(f.ctx, "lower-usage")
	f.must(err)
	disks, err := usage.List(f.ctx, asSyncer, "west", "")
	f.must(err)
	disks = slices.DeleteFunc(disks, func(d usage.Disk) bool { return d.Claim.Namespace != f.namespace })
	if len(disks) != 1 || disks[0].Claim != f.name("renamed") {
		t.Errorf("the syncer's account sees %v", disks)
	}
}
