package gather

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func lowerClaim(uid types.UID, disk string, stored record.LowerClaim) *plan.LowerClaim {
	claim := &pvc{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: string(uid), UID: uid}}
	claim.Spec.VolumeName = disk
	return &plan.LowerClaim{PersistentVolumeClaim: claim, Record: stored}
}

func TestVolumeThatRecordsNoDiskFollowsTheDiskOfItsLowerClaim(t *testing.T) {
	for _, test := range []struct {
		name, disk string
		writtenOn  types.UID
		chosen     bool
	}{
		{name: "bound again to that disk", disk: "pvc-first", writtenOn: "second", chosen: true},
		{name: "restored with a volume of that name", disk: "pvc-first", writtenOn: "first"},
		{name: "with a disk of its own", disk: "pvc-second", writtenOn: "second"},
		{name: "without a disk", writtenOn: "second"},
	} {
		claims := []*plan.LowerClaim{lowerClaim("second", test.disk, record.LowerClaim{UID: test.writtenOn})}
		chosen, _ := chooseLowerClaim(claims, &record.UpperVolume{LowerClaim: record.ClaimID{UID: "first"}}, nil)
		if (chosen != nil) != test.chosen {
			t.Errorf("%s: chosen is %t, want %t", test.name, chosen != nil, test.chosen)
		}
	}
}

func TestTwoUpperClustersChooseTheLowerClaimThatHasTheirDisk(t *testing.T) {
	for want, holders := range map[string]record.Holders{"recorded": {{Cluster: "a"}}, "bound": {{Cluster: "a"}, {Cluster: "b"}}} {
		recorded, bound := lowerClaim("recorded", "disk", record.LowerClaim{}), lowerClaim("bound", "disk", record.LowerClaim{Holders: holders})
		stored := &record.UpperVolume{LowerClaim: recorded.ID(), LowerVolume: record.DiskID{Name: "disk"}}
		disk := func(string) *pv { return &pv{Spec: corev1.PersistentVolumeSpec{ClaimRef: bound.ID().Ref()}} }
		if chosen, _ := chooseLowerClaim([]*plan.LowerClaim{recorded, bound}, stored, disk); chosen.Name != want {
			t.Errorf("with holders %v, got %s, want %s", holders, chosen.Name, want)
		}
	}
}
