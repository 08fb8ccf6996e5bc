package gather

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func TestLaterClaimOfAnotherUpperClusterIsNotAClonesSource(t *testing.T) {
	for _, test := range []struct {
		name    string
		holder  types.UID
		created int64
		want    plan.SourceState
	}{
		{name: "a later claim of the same cluster", holder: "own", created: 3, want: plan.Intact},
		{name: "a later claim of another", holder: "other", created: 3, want: plan.Replaced},
		{name: "the shared source, which only the other still holds", holder: "other", created: 1, want: plan.Intact},
	} {
		clone := lowerClaim("clone", "", record.LowerClaim{Holders: record.Holders{{Cluster: "own"}}})
		clone.Record.Version, clone.CreationTimestamp = 2, metav1.Unix(2, 0)
		plan.SetDataSource(&clone.Spec, corev1.TypedObjectReference{Kind: "PersistentVolumeClaim", Name: "db"})
		source := &pvc{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "db", CreationTimestamp: metav1.Unix(test.created, 0)}}
		source.Spec.VolumeName = "disk"
		upper := record.IDOf(source)
		record.LowerClaim{UpperClaim: upper, Holders: record.Holders{{Cluster: test.holder}}}.Mark(&source.ObjectMeta, "edge")

		g := &Gatherer{Settings: &plan.Settings{Owner: "edge"}, Records: record.NewReader()}
		all := filed{{Kind: plan.TheLowerClaim, Name: upper.ObjectName()}: {source}}
		if got := (look{g, loop.Look(all, time.Time{})}).sourceOf(clone, upper.ObjectName()).State; got != test.want {
			t.Errorf("%s: got state %d, want %d", test.name, got, test.want)
		}
	}
}
