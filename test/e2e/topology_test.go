package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func inZone(zone string) map[string]string { return map[string]string{corev1.LabelTopologyZone: zone} }

func allowsOnly(zone string) func(*class) {
	return func(c *class) {
		c.AllowedTopologies = []corev1.TopologySelectorTerm{{
			MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: []string{zone}}},
		}}
	}
}

// addZones adds a virtual node in the zone of the lower node, and one in another.
func (f *fixture) addZones() (north, south string) {
	north, south = f.id+"-north", f.id+"-south"
	f.must(upper.AddNode(f.Context(), north, inZone(lowerZone)))
	f.must(upper.AddNode(f.Context(), south, inZone("south")))
	return north, south
}

// assertUsableOnlyOn has the scheduler try a pod of the claim db on each of two nodes.
func (f *fixture) assertUsableOnlyOn(node, other string) {
	f.Helper()
	f.up.addPod(f.up.newPod("near", "db"), node)
	f.up.awaitScheduled("near")
	f.up.addPod(f.up.newPod("far", "db"), other)
	far := f.up.awaitPod("far", "to be judged", func(p *corev1.Pod) bool { return len(p.Status.Conditions) > 0 })
	if why := far.Status.Conditions[0].Message; far.Spec.NodeName != "" || !strings.Contains(strings.ToLower(why), "volume") {
		f.Errorf("a pod for node %s should be turned down for its volume, and has node %q: %s", other, far.Spec.NodeName, why)
	}
}

func TestSyncerOutsideTheAllowedTopologiesLeavesAClaimToAnother(t *testing.T) {
	f := setUp(t, classes{upper: allowsOnly(lowerZone)})
	anywhere := f.addClasses("anywhere", classes{})
	below, options := f.second()
	north, south := f.addZones()
	f.options.Nodes, options.Nodes = []string{south}, []string{north}
	r := f.start()
	f.up.addClaim("db")
	f.provision("later", ofClass(anywhere)) // So the syncer has seen the claim before it.
	r.awaitQuiet()
	f.assertPending("db")

	f.startWith(upper.syncer, third.syncer, options)
	f.up.awaitBound("db")
	below.awaitDisks(1)
	equal(t, "disks made in the south", lower.disks.Made(f.id), 1)
	f.assertUsableOnlyOn(north, south)
}

func TestVolumeIsPinnedToTheVirtualNodesThatItsClassAllows(t *testing.T) {
	f := setUp(t, classes{upper: allowsOnly(lowerZone)})
	north, south := f.addZones()
	f.options.Nodes = []string{south, north}
	f.start()
	f.provision("db")
	f.assertUsableOnlyOn(north, south)
}

func TestVolumeIsPinnedToTheVirtualNodesInTheZoneOfItsDisk(t *testing.T) {
	t.Parallel()
	for name, below := range map[string]func(*class){"the disk comes first": nil, "the disk comes later": waits} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{waits, below})
			f.down.editNewVolumes(func(v *pv) {
				v.Spec.NodeAffinity = onHost(lowerZone)
				v.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Key = corev1.LabelTopologyZone
			})
			north, south := f.addZones()
			f.options.Nodes = []string{south, north}
			r := f.start()
			data := f.provisionByPod(r, "db", selectedFor(north))
			f.up.awaitVolume(f.up.claim("db").Spec.VolumeName, "to record its disk", func(v *pv) bool {
				return strings.Contains(v.Annotations[recordKey], data.volume)
			})
			r.assertQuiet()
			f.assertUsableOnlyOn(north, south)
		})
	}
}
