package gather

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// offersTo returns the lower claims that are offered to an upper claim. Only those in its own lower namespace count, so that
// nobody else can hold it up.
func (l look) offersTo(upper cache.ObjectName) []*pvc {
	all := loop.Find[*pvc](l.r, plan.TheLowerClaim, offered(record.Offer{Owner: l.Owner, To: upper}.String()))
	return slices.DeleteFunc(all, func(claim *pvc) bool { return l.misplaced(claim, upper) != "" })
}

// misplaced says why an offered claim is in no place to serve an upper one, with the way out.
func (g *Gatherer) misplaced(claim *pvc, upper cache.ObjectName) string {
	if !g.ServeNamespace(upper.Namespace) {
		return fmt.Sprintf("%q does not serve namespace %s: offer it to a claim in another", g.Owner, upper.Namespace)
	}
	if mapped := g.MapNamespace(upper.Namespace); mapped != claim.Namespace {
		return fmt.Sprintf("pods of namespace %s run in lower namespace %s: offer a claim from there", upper.Namespace, mapped)
	}
	return ""
}

func (l look) offers(w *plan.World) {
	if w.Claim == nil || record.VolumeNameOf(w.Claim) != w.Name {
		return
	}
	for _, cached := range l.offersTo(cache.MetaObjectToName(w.Claim)) {
		offer := plan.Offer{Claim: l.lowerClaim(cache.MetaObjectToName(cached))}
		if offer.Claim == nil || offer.Claim.Annotations[record.AnnOffer] != cached.Annotations[record.AnnOffer] {
			continue
		}
		var ours *plan.LowerClaim
		if ours, offer.Damage = l.ours(offer.Claim); ours != nil {
			offer.Record = &ours.Record
			if other := l.VolumeOf(offer.Claim); other != w.Name && other != "" {
				offer.Serves = loop.Get[*pv](l.r, plan.TheUpperVolume, named(other))
			}
		}
		if disk := offer.Claim.Spec.VolumeName; disk != "" {
			offer.Disk = l.disk(disk)
		}
		w.Offers = append(w.Offers, offer)
	}
	slices.SortFunc(w.Offers, func(a, b plan.Offer) int { return strings.Compare(a.Claim.Name, b.Claim.Name) })
}

// VainOffer is an offer that no reconcile gets to see.
type VainOffer struct {
	Offered *pvc
	// To is the upper claim, if there is one.
	To  *pvc
	Why string
}

// VainOffers lists those that may be meant for this owner.
func (g *Gatherer) VainOffers(r *loop.Reader) (all []VainOffer) {
	l := look{g, r}
	for _, claim := range loop.Find[*pvc](r, plan.TheLowerClaim, anyOffer) {
		value, vain := claim.Annotations[record.AnnOffer], VainOffer{Offered: claim}
		offer, wellFormed := record.ParseOffer(value)
		switch vain.To = l.peekClaim(offer.To); {
		case offer.Owner != "" && offer.Owner != g.Owner:
		case !wellFormed:
			vain.Why = fmt.Sprintf(
				"%.200q is malformed: set annotation %s to %s/<upper namespace>/<upper claim>", value, record.AnnOffer, g.Owner)
		case vain.To == nil:
			missing := fmt.Sprintf("upper claim %s does not exist yet: create it, or correct annotation %s", offer.To, record.AnnOffer)
			vain.Why = cmp.Or(g.misplaced(claim, offer.To), missing)
		default:
			vain.Why = cmp.Or(g.misplaced(claim, offer.To), l.volumeOfAnother(vain.To))
		}
		if vain.Why != "" {
			all = append(all, vain)
		}
	}
	return all
}

// volumeOfAnother says why a claim waits in vain, if the volume that it names is missing and was another claim's. The
// reconcile of that volume looks only at the other claim.
func (l look) volumeOfAnother(claim *pvc) string {
	volume := claim.Spec.VolumeName
	if l.peekVolume(volume) != nil {
		return ""
	}
	for _, marked := range loop.Find[*pvc](l.r, plan.TheLowerClaim, MadeFor(volume)) {
		stored := l.Records.OwnLowerClaim(marked, l.Owner)
		if stored != nil && stored.UpperClaim.ObjectName() != cache.MetaObjectToName(claim) {
			return fmt.Sprintf("%s was the volume of claim %s: create this claim again, with a volumeName that was never used",
				volume, stored.UpperClaim.ObjectName())
		}
	}
	return ""
}
