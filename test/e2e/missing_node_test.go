package e2e

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

// loseNode deletes the virtual node while a claim that was scheduled to it is being provisioned.
func loseNode(t *testing.T, patience time.Duration) (f *fixture, r *running, node string) {
	f = setUp(t, classes{waits, param(harness.ParamHold, harness.HoldProvisioning)})
	t.Cleanup(func() { lower.disks.Release(f.id) })
	node = f.id + "-selected"
	f.options.Nodes, f.options.NodeSelector, f.options.Patience = nil, map[string]string{"cluster": f.id}, patience
	f.must(upper.AddNode(t.Context(), node, f.options.NodeSelector))
	r = f.start()
	f.up.addClaim("db", selectedFor(node))
	await(f.down, "provisioning to begin", func() (int, error) { return lower.disks.Held(f.id), nil }, func(n int) bool { return n == 1 })
	f.must(upper.Client.CoreV1().Nodes().Delete(t.Context(), node, metav1.DeleteOptions{}))
	return f, r, node
}

func TestClaimIsHandedBackIfItsNodeStaysMissing(t *testing.T) {
	f, _, _ := loseNode(t, time.Second)
	f.up.awaitClaim("db", "to be handed back", func(c *pvc) bool { return c.Annotations[selectedNode] == "" })
	lower.disks.Release(f.id)
	f.up.awaitBound("db") // The disk that was under way is finished, for the nodes that are yet to register.
	equal(t, "disks made", lower.disks.Made(f.id), 1)
}

func TestNodeThatIsBrieflyMissingIsNoMove(t *testing.T) {
	f, r, node := loseNode(t, time.Hour)
	r.awaitResyncs()
	none(t, "deletions", r.requests().Where(func(q harness.Request) bool { return q.Verb == "delete" }))
	f.must(upper.AddNode(t.Context(), node, f.options.NodeSelector))
	lower.disks.Release(f.id)
	f.up.awaitBound("db")
	equal(t, "disks made", lower.disks.Made(f.id), 1)
}

func TestClaimOfADeletedNodeIsHandedBackToASyncerWithNamedNodes(t *testing.T) {
	t.Parallel()
	for name, named := range map[string]bool{"it is still named": true, "it is named no more": false} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{upper: waits})
			node := f.id + "-deleted"
			f.must(upper.AddNode(t.Context(), node, nil))
			f.up.addClaim("db", selectedFor(node))
			f.must(upper.Client.CoreV1().Nodes().Delete(t.Context(), node, metav1.DeleteOptions{}))
			if f.options.Patience = time.Second; named {
				f.options.Nodes = append(f.options.Nodes, node)
			}
			f.start()
			f.up.addPod(f.up.newPod("app", "db"), f.id)
			f.up.awaitEvent("db", "Unservable", "node "+node+" does not exist")
			equal(t, "node", f.up.awaitScheduled("app").Spec.NodeName, f.id)
			equal(t, "disks made", lower.disks.Made(f.id), 1)
		})
	}
}
