package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// No pod can use a lost clone, so of "run a pod that uses the clone, or delete the clone" only the deletion is left.
func TestSourceOfALostCloneSaysThatDeletingTheCloneGivesUpTheData(t *testing.T) {
	f := setUp(t, classes{})
	r, _ := f.misfillClone()
	volume := f.up.claim("db").Spec.VolumeName
	data := f.releaseSource(r)
	r.awaitPermanent(f.up.newPod("app", "clone"), "its disk is lost")
	events, err := f.up.in(metav1.NamespaceDefault).events(volume)
	f.must(err)

	f.up.deleteClaim("clone")
	data.awaitDestroyed()
	for _, event := range events {
		if strings.Contains(event.Message, "delete the clone") && !strings.Contains(event.Message, "gives up") {
			t.Errorf("this advice has destroyed the only copy of the data, with no warning: %s", event.Message)
		}
	}
}
