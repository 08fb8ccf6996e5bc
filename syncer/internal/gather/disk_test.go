package gather

import (
	"cmp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// filed is a loop.Cache.
type filed map[loop.Key][]loop.Object

func (f filed) Find(key loop.Key) []loop.Object   { return f[key] }
func (f filed) Observed(key loop.Key) loop.Object { return cmp.Or(f[key]...) }

func TestVolumeThatRecordsNoDiskTakesOnlyAKeptDiskThatAVolumeHasHeld(t *testing.T) {
	for want, holder := range map[string]record.Holder{"kept": {Cluster: "upper", Volume: "volume"}, "": {Cluster: "upper"}} {
		other := record.ClaimID{Namespace: "ns", Name: "db", UID: "other"}
		disk := &pv{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}
		disk.Spec.ClaimRef, disk.Status.Phase = other.Ref(), corev1.VolumeReleased
		record.Disk{UpperVolume: "pvc-uc", LowerClaim: other, Holders: record.Holders{holder}}.Mark(&disk.ObjectMeta, "edge")

		g, all := &Gatherer{Settings: &plan.Settings{Owner: "edge"}, Records: record.NewReader()}, filed{}
		for _, key := range loop.KeysOf(plan.TheLowerVolume, disk, VolumeTopics(g.Records)(disk)) {
			all[key] = []loop.Object{disk}
		}
		recorded := record.ClaimID{Namespace: "ns", Name: "db", UID: "recorded"}
		w := &plan.World{Settings: g.Settings, Name: "pvc-uc", Record: &record.UpperVolume{LowerClaim: recorded}}
		if got := (look{g, loop.Look(all, time.Time{})}).diskName(w); got != want {
			t.Errorf("with holder %v, got disk %q, want %q", holder, got, want)
		}
	}
}
