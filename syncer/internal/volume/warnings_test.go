package volume_test

import (
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

func TestRelistDoesNotRelayAnOldWarningOfABoundClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, upper, lower := t.Context(), newCluster(t, syncer.StandInDriver), newCluster(t, "disks.example.com")
		above, below := upper.Client("syncer"), lower.Client("syncer")
		createClaim(t, above, "db", "disks")
		serve(t, above, below)()

		events := below.CoreV1().Events("default")
		warning := must(events.Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: "db.1"},
			InvolvedObject: corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: "default", Name: "db", UID: lower.Claim("default", "db").UID},
			Type:           corev1.EventTypeWarning, Reason: "VolumeResizeFailed", Count: 1,
		}, metav1.CreateOptions{}))
		defer serve(t, above, below)()

		if below.BreakWatches(fakecluster.Events); settlesWithEvent(t, above, warning.Reason) {
			t.Fatal("the warning was relayed, though it has not recurred since the start")
		}
		warning.Count++
		if must(events.Update(ctx, warning, metav1.UpdateOptions{})); !settlesWithEvent(t, above, warning.Reason) {
			t.Error("the warning has recurred, and was not relayed")
		}
	})
}
