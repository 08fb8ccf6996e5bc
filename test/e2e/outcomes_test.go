package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

const (
	lowerFinalizer = "tandem.internal/holder"
	recordKey      = "tandem.internal/record"
)

// assertKeeps fails unless a lower claim has the data right now, and is not on its way out.
func (s side) assertKeeps(name string, data file) {
	s.t.Helper()
	data.assertIntact()
	claim, err := s.claims().Get(s.t.Context(), name, metav1.GetOptions{})
	switch {
	case err != nil:
		s.t.Fatalf("the lower claim of %s is gone: %v", data.volume, err)
	case claim.DeletionTimestamp != nil:
		s.t.Fatalf("lower claim %s is being deleted", name)
	case claim.Spec.VolumeName != data.volume:
		s.t.Fatalf("lower claim %s has volume %q, want %s", name, claim.Spec.VolumeName, data.volume)
	}
}

// awaitRebound waits for another claim of the same name to be bound in a deleted claim's place. It gives up as soon as
// the data is gone.
func (s side) awaitRebound(deleted *pvc, data file) {
	s.t.Helper()
	await(s, "claim "+deleted.Name+" to be made again", func() (*pvc, error) {
		data.assertIntact()
		return s.claims().Get(s.t.Context(), deleted.Name, metav1.GetOptions{})
	}, func(c *pvc) bool { return c.UID != deleted.UID && c.Status.Phase == corev1.ClaimBound })
}

func (s side) awaitProtected(name string) {
	s.t.Helper()
	s.awaitClaim(name, "to have our finalizer", func(c *pvc) bool { return slices.Contains(c.Finalizers, lowerFinalizer) })
}

// awaitHolder waits for the syncer's last write to a new lower claim. Format version 1 has no such write.
func (s side) awaitHolder(name string) {
	s.t.Helper()
	s.awaitClaim(name, "to name its holder", func(c *pvc) bool {
		record := c.Annotations[recordKey]
		return strings.Contains(record, `"version":1`) || strings.Contains(record, `"volume":"`)
	})
}

// requestDeletion does not wait for the claim to go.
func (s side) requestDeletion(name string) (deleted *pvc) {
	s.t.Helper()
	deleted = s.claim(name)
	s.must(s.claims().Delete(s.t.Context(), name, metav1.DeleteOptions{}))
	return deleted
}

func (s side) label(name, value string) {
	s.t.Helper()
	s.patchClaim(name, `{"metadata":{"labels":{"app":%q}}}`, value)
}

func (s side) awaitLabel(name, value string) {
	s.t.Helper()
	s.awaitClaim(name, "to have label "+value, func(c *pvc) bool { return c.Labels["app"] == value })
}

func (s side) selectNode(claim, node string) {
	s.t.Helper()
	s.patchClaim(claim, `{"metadata":{"annotations":{%q:%q}}}`, selectedNode, node)
}

// bindOn selects a node until the claim is bound, as a scheduler does. A provisioner takes off a node that it has not seen yet.
func (s side) bindOn(claim, node string) {
	s.t.Helper()
	s.awaitClaim(claim, "to be bound", func(c *pvc) bool {
		if c.Annotations[selectedNode] == "" {
			s.selectNode(claim, node)
		}
		return c.Spec.VolumeName != ""
	})
}

// lowerName returns the name under which a pod gets an upper claim's disk.
func (r *running) lowerName(up side, claim string) string {
	r.t.Helper()
	return r.preparePod(up.newPod("app", claim)).Spec.Volumes[0].PersistentVolumeClaim.ClaimName
}

func (r *running) awaitOrphans(n int) {
	r.t.Helper()
	r.await(fmt.Sprint(n, " orphans"), func(s syncer.Stats) bool { return s.Orphans == n })
}

// addClasses serves a further upper class from a further lower one, and returns their name.
func (f *fixture) addClasses(suffix string, c classes) string {
	name := f.id + "-" + suffix
	f.up.addClass(name, syncer.Provisioner, c.upper)
	f.down.addClass(name, harness.Driver, c.lower)
	f.options.Classes[name] = name
	return name
}

// anotherUpper gives the test its namespace and its upper class in the third cluster.
func (f *fixture) anotherUpper(edit func(*class)) side {
	other := f.on(third)
	other.addClass(f.id, syncer.Provisioner, edit)
	return other
}

// backup is a bound claim and its volume, as a backup tool keeps them.
type backup struct {
	claim  *pvc
	volume *pv
}

func (s side) backUp(name string) backup {
	s.t.Helper()
	claim := s.awaitBound(name)
	return backup{claim, s.volume(claim.Spec.VolumeName)}
}

func (s side) restoreVolume(b backup) {
	s.t.Helper()
	s.addVolume("", func(v *pv) { v.ObjectMeta, v.Spec = restored(b.volume.ObjectMeta), b.volume.Spec })
}

func (s side) restoreClaim(b backup) {
	s.t.Helper()
	s.addClaim("", func(c *pvc) { c.ObjectMeta, c.Spec = restored(b.claim.ObjectMeta), b.claim.Spec })
}

// versions returns the resource version of each claim in the sides' namespaces, and of its volume.
func versions(sides ...side) map[string]string {
	all := map[string]string{}
	for i, s := range sides {
		for _, claim := range s.allClaims() {
			all[fmt.Sprint("claim ", claim.Name, " on side ", i)] = claim.ResourceVersion
			if claim.Spec.VolumeName != "" {
				all[fmt.Sprint("volume of ", claim.Name, " on side ", i)] = s.volume(claim.Spec.VolumeName).ResourceVersion
			}
		}
	}
	return all
}

// freeze returns a function that fails if a claim of the sides, or its volume, has changed since.
func (f *fixture) freeze(sides ...side) (assertUnchanged func()) {
	before := versions(sides...)
	return func() {
		f.Helper()
		if after := versions(sides...); !maps.Equal(before, after) {
			f.Errorf("objects changed: their versions were\n%v\nand are\n%v", before, after)
		}
	}
}
