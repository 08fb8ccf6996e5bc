// Package gather builds a volume's [plan.World] from a [loop.Reader]. It is pure, so what it has asked the Reader for is all
// that the next step depends on, and all that has to wake the volume. [Gatherer.Leads] names the volumes that nobody has
// looked at yet.
package gather

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// Gatherer is what gathering depends on, beside the objects. It is safe for concurrent use.
type Gatherer struct {
	*plan.Settings
	Records *record.Reader
	Nodes   Nodes
	// Snapshots is nil unless the host has asked for them.
	Snapshots Snapshots
}

// Nodes are the virtual nodes. cluster.VirtualNodes describes the calls.
type Nodes interface {
	Has(name string) bool
	Exists(name string) bool
	Registered() []*corev1.Node
	Requirements() []corev1.NodeSelectorRequirement
}

// Snapshots knows the snapshots that claims can be restored from. Package snapshot describes the calls.
type Snapshots interface {
	Source(r *loop.Reader, claim *pvc) plan.Source
	HeldHere(r *loop.Reader, handle record.Handle) bool
	StateOfSource(r *loop.Reader, lower *pvc, from record.Handle) plan.SourceState
}

// look is one gathering.
type look struct {
	*Gatherer
	r *loop.Reader
}

func named(name string) cache.ObjectName { return cache.ObjectName{Name: name} }

func (l look) lowerClaim(name cache.ObjectName) *pvc {
	return loop.Get[*pvc](l.r, plan.TheLowerClaim, name)
}
func (l look) disk(name string) *pv { return loop.Get[*pv](l.r, plan.TheLowerVolume, named(name)) }
func (l look) peekVolume(name string) *pv {
	return loop.Peek[*pv](l.r, plan.TheUpperVolume, named(name))
}
func (l look) peekDisk(name string) *pv { return loop.Peek[*pv](l.r, plan.TheLowerVolume, named(name)) }
func (l look) peekClaim(name cache.ObjectName) *pvc {
	return loop.Peek[*pvc](l.r, plan.TheUpperClaim, name)
}
func (l look) disks(topic string) []*pv { return loop.Find[*pv](l.r, plan.TheLowerVolume, topic) }

func (l look) class(kind plan.Objects, name string) *storagev1.StorageClass {
	return loop.Peek[*storagev1.StorageClass](l.r, kind, named(name))
}

// ours returns a lower claim with its record, or nil if it is not ours.
func (g *Gatherer) ours(claim *pvc) (*plan.LowerClaim, error) {
	if claim == nil || record.OwnerOf(claim) != g.Owner {
		return nil, nil
	}
	stored, err := g.Records.LowerClaim(claim)
	if stored == nil {
		return nil, err
	}
	return &plan.LowerClaim{PersistentVolumeClaim: claim, Record: *stored}, nil
}

// VolumeOf returns the upper volume that a lower claim has our marks for, or "". The claim may be nil.
func (g *Gatherer) VolumeOf(claim *pvc) string {
	if claim == nil || record.OwnerOf(claim) != g.Owner {
		return ""
	}
	return claim.Annotations[record.AnnUpperVolume]
}

// placementOf says where the upper scheduler wants a claim, or which syncer has taken it.
func (g *Gatherer) placementOf(claim *pvc) plan.Placement {
	server, _ := record.ServerOf(claim)
	switch node := plan.SelectedNode(claim); {
	case node == "" && server == "":
		return plan.Unplaced
	case node != "" && !g.Nodes.Exists(node):
		return plan.PlacedOnMissingNode
	case g.Nodes.Has(node), node == "" && server == g.Owner:
		return plan.PlacedHere
	}
	return plan.PlacedElsewhere
}
