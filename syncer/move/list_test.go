package move

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/tandem/tandem/syncer/internal/record"
)

// test/move has all that needs a real cluster.

func TestListLeavesOutOnlyADiskWhoseDataIsInServiceElsewhere(t *testing.T) {
	volume := func(name, owner string, phase corev1.PersistentVolumePhase, annotations map[string]string) *pv {
		v := &pv{Status: corev1.PersistentVolumeStatus{Phase: phase}}
		v.Name, v.Labels, v.Annotations = name, map[string]string{record.LabelOwner: owner}, annotations
		retain(v)
		return v
	}
	restored := volume("restored", "east", corev1.VolumeReleased, nil)
	restored.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	mover := &Mover{upper: fake.NewClientset(
		restored,
		volume("moved", "east", corev1.VolumeReleased, nil),
		volume("in-service", "west", corev1.VolumeBound, map[string]string{annMovedFrom: "moved"}),
		volume("used-again", "east", corev1.VolumeReleased, nil),
		volume("abandoned", "west", corev1.VolumeReleased, map[string]string{annMovedFrom: "used-again"}),
		volume("all-that-is-left", "east", corev1.VolumeReleased, nil),
		volume("lost", "west", corev1.VolumeBound, map[string]string{annMovedFrom: "all-that-is-left", record.AnnLost: "gone"}),
	)}
	all, err := mover.List(t.Context(), "east", "")
	slices.Sort(all.Unclaimed)
	if want := []string{"all-that-is-left", "restored", "used-again"}; err != nil || !slices.Equal(all.Unclaimed, want) {
		t.Errorf("got %v and error %v, want %v", all.Unclaimed, err, want)
	}
}
