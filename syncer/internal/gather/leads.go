package gather

import (
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Lead is an upper volume that an object points to.
type Lead struct {
	Volume string
	// Ours is set if the volume needs a look even if this process does not follow it yet.
	Ours bool
	// claim is set if it may be the only way from the volume's name to its claim.
	claim *pvc
}

// Leads returns the upper volumes that an object brings to our notice.
func (g *Gatherer) Leads(r *loop.Reader, kind plan.Objects, obj loop.Object) (leads []Lead) {
	l := look{g, r}
	switch kind {
	case plan.TheUpperClaim:
		claim := obj.(*pvc)
		leads = append(leads, Lead{record.ProvisionedName(record.IDOf(claim)), l.mayBeOursToServe(claim), claim})
		if len(l.offersTo(cache.MetaObjectToName(claim))) > 0 {
			leads = append(leads, Lead{record.VolumeNameOf(claim), true, claim})
		}
	case plan.TheUpperVolume:
		leads = append(leads, Lead{Volume: obj.GetName(), Ours: record.OwnerOf(obj.(*pv)) == g.Owner})
	case plan.TheLowerClaim:
		if volume := g.VolumeOf(obj.(*pvc)); volume != "" {
			leads = append(leads, Lead{Volume: volume, Ours: true})
		}
		if offer, wellFormed := record.ParseOffer(obj.GetAnnotations()[record.AnnOffer]); wellFormed && offer.Owner == g.Owner {
			if claim := l.peekClaim(offer.To); claim != nil {
				leads = append(leads, Lead{record.VolumeNameOf(claim), true, claim})
			}
		}
	case plan.TheLowerVolume:
		if stored := g.Records.OwnDisk(obj.(*pv), g.Owner); stored != nil && stored.UpperVolume != "" {
			leads = append(leads, Lead{Volume: stored.UpperVolume, Ours: true})
		}
	}
	return leads
}

// mayBeOursToServe keeps syncers that share the upper informers from reconciling each other's unbound claims.
func (l look) mayBeOursToServe(claim *pvc) bool {
	if claim.Spec.VolumeName != "" || !l.Serves(claim) {
		return false
	}
	if plan.SelectedNode(claim) != "" {
		return l.placementOf(claim) != plan.PlacedElsewhere || plan.DataSourceOf(&claim.Spec) != nil // Its source may be here.
	}
	return !plan.ClassWaits(l.class(plan.TheUpperClass, volumehelper.GetPersistentVolumeClaimClass(claim)))
}

// Note stores the way to the claim. A claim can name any volume, and must not displace the one that the volume is named after.
func (lead Lead) Note(m *plan.Memory) {
	if lead.claim != nil && (m.ClaimName == cache.ObjectName{} || lead.Volume == record.ProvisionedName(record.IDOf(lead.claim))) {
		m.ClaimName = cache.MetaObjectToName(lead.claim)
	}
}

// NoteEvent stores what only an event can tell about a volume. deleted is set if a watch has seen the deletion itself.
func (g *Gatherer) NoteEvent(m *plan.Memory, volume string, kind plan.Objects, obj loop.Object, deleted bool) {
	switch {
	case kind == plan.TheUpperVolume && obj.GetName() == volume && record.OwnerOf(obj.(*pv)) == g.Owner:
		m.SawPublished = true
	case deleted && kind == plan.TheUpperClaim && record.VolumeNameOf(obj.(*pvc)) == volume:
		m.Deleted.Claim = obj.GetUID()
	case deleted && kind == plan.TheLowerClaim && g.VolumeOf(obj.(*pvc)) == volume:
		m.Deleted.LowerClaim = obj.GetUID()
	case deleted && kind == plan.TheLowerVolume:
		m.Deleted.Disk = obj.GetUID()
	}
}
