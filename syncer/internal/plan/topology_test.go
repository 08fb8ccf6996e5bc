package plan_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/plan"
)

const zone = corev1.LabelTopologyZone

func labelIn(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// twoZones has a virtual node named after each of two zones.
func twoZones(w *world) {
	w.Nodes.Requirements = []corev1.NodeSelectorRequirement{labelIn(corev1.LabelHostname, "north", "south")}
	for _, name := range []string{"north", "south"} {
		labels := map[string]string{corev1.LabelHostname: name, zone: name}
		w.Nodes.Registered = append(w.Nodes.Registered, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	}
}

func diskIn(requirements ...corev1.NodeSelectorRequirement) func(*world) {
	return func(w *world) {
		terms := []corev1.NodeSelectorTerm{{MatchExpressions: requirements}}
		w.Disk.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
	}
}

func classAllows(zones ...string) func(*world) {
	return func(w *world) {
		allowed := []corev1.TopologySelectorLabelRequirement{{Key: zone, Values: zones}}
		w.UpperClass.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: allowed}}
	}
}

func TestVolumeIsPinnedToTheVirtualNodesThatMayAndCanHaveIt(t *testing.T) {
	both, south := []string{"north", "south"}, []string{"south"}
	for name, test := range map[string]struct {
		edit func(*world)
		want []string
	}{
		"a zonal disk":                   {diskIn(labelIn(zone, "south")), south},
		"a zonal disk on one node":       {diskIn(labelIn(zone, "south"), labelIn(corev1.LabelHostname, "north")), south},
		"a key that only the disk has":   {diskIn(labelIn("driver/rack", "7")), both},
		"a zone that no node has":        {diskIn(labelIn(zone, "west")), both},
		"a class that allows only south": {classAllows("south"), south},
	} {
		w := build(edits{unpublished, twoZones, test.edit})
		volume := plan.Next(w).Object.(*pv)
		var got []string
		for _, node := range w.Nodes.Registered {
			if volumehelper.CheckNodeAffinity(volume, node.Labels) == nil {
				got = append(got, node.Name)
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: the volume is on %v, want %v", name, got, test.want)
		}
	}
}

func TestClaimIsLeftAloneIfItsClassAllowsNoneOfOurNodes(t *testing.T) {
	row{edits: edits{fresh, twoZones, unsettled, classAllows("west")}, state: plan.NotOurs}.check(t, nil, plan.Next)
}

func TestVolumeThatCameBeforeItsDiskGetsItsZoneAsALabel(t *testing.T) {
	row{edits: edits{twoZones, diskIn(labelIn(zone, "south"))}, step: plan.UpdateUpperVolume, writes: "pvc-uc labels." + zone + "=south " + recordsDisk}.
		check(t, edits{unrecorded}, plan.Next)
}
