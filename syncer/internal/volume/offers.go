package volume

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// offersTo returns the lower claims that are offered to an upper claim, from the cache. Only those in its own lower
// namespace count, so that nobody else can hold it up.
func (c *Controller) offersTo(upper cache.ObjectName) []*pvc {
	return slices.DeleteFunc(c.lower.Claims.ByIndex(indexOffers, record.Offer{Owner: c.Owner, To: upper}.String()),
		func(claim *pvc) bool { return c.misplaced(claim, upper) != "" })
}

// misplaced says why an offered claim is in no place to serve an upper one, with the way out.
func (c *Controller) misplaced(offered *pvc, upper cache.ObjectName) string {
	if !c.ServeNamespace(upper.Namespace) {
		return fmt.Sprintf("%q does not serve namespace %s: offer it to a claim in another", c.Owner, upper.Namespace)
	}
	if mapped := c.MapNamespace(upper.Namespace); mapped != offered.Namespace {
		return fmt.Sprintf("pods of namespace %s run in lower namespace %s: offer a claim from there", upper.Namespace, mapped)
	}
	return ""
}

// offerChanged is told of an offer that has been made, changed or withdrawn.
func (c *Controller) offerChanged(value string) {
	if offer, wellFormed := record.ParseOffer(value); wellFormed && offer.Owner == c.Owner {
		if claim := c.upper.Claims.Get(offer.To); claim != nil {
			c.enqueueForOffer(claim)
		}
	}
	select {
	case c.offersChanged <- struct{}{}:
	default:
	}
}

func (c *Controller) enqueueForOffer(claim *pvc) {
	c.tracker.enqueue(record.VolumeNameOf(claim), true, func(tr *track) {
		if tr.claim == (cache.ObjectName{}) { // A claim can name any volume, and must not displace the one it is for.
			tr.claim = cache.MetaObjectToName(claim)
		}
	})
}

func (p *pass) gatherOffers(w *plan.World) {
	if w.Claim == nil || record.VolumeNameOf(w.Claim) != p.name {
		return
	}
	to := cache.MetaObjectToName(w.Claim)
	for _, cached := range p.offersTo(to) {
		name := cache.MetaObjectToName(cached)
		p.await(plan.TheLowerClaim, name)
		offer := plan.Offer{Claim: p.lowerClaimView.Get(name)}
		if offer.Claim == nil || offer.Claim.Annotations[record.AnnOffer] != cached.Annotations[record.AnnOffer] {
			continue
		}
		var ours *plan.LowerClaim
		if ours, offer.Damage = p.ours(offer.Claim); ours != nil {
			offer.Record = &ours.Record
			if other := cluster.Named(ours.Annotations[record.AnnUpperVolume]); other.Name != p.name && other.Name != "" {
				p.await(plan.TheUpperVolume, other)
				offer.Serves = p.volumeView.Get(other)
			}
		}
		if disk := offer.Claim.Spec.VolumeName; disk != "" {
			offer.Disk = p.diskView.Get(cluster.Named(disk))
		}
		w.Offers = append(w.Offers, offer)
	}
	slices.SortFunc(w.Offers, func(a, b plan.Offer) int { return strings.Compare(a.Claim.Name, b.Claim.Name) })
}

// reportOffers warns of the offers that no reconcile gets to see, until ctx is done. It does so on the offered claim too,
// since whoever made the offer may have no access to the upper cluster.
func (c *Controller) reportOffers(ctx context.Context) {
	writer := engine.NewWriter(c.lower.Client.CoreV1(), corev1.EventSource{Component: cluster.FieldManager, Host: c.Owner}, c.Clock)
	lowerEvents := engine.NewEvents(writer, c.Clock)
	var all sync.WaitGroup
	defer all.Wait()
	all.Go(func() { writer.Run(ctx) })
	all.Go(func() { lowerEvents.Run(ctx) })
	ticker := c.Clock.NewTicker(c.OrphanInterval)
	defer ticker.Stop()
	for upperReport, lowerReport := c.events.NewReport(), lowerEvents.NewReport(); ; {
		var above, below []engine.Event
		for _, offered := range c.lower.Claims.ByIndex(indexOffers, anyOffer) {
			if about, why := c.unreachableOffer(offered); why != "" {
				event := engine.Warning(about, plan.ReasonOfferRefused, "the offer of lower claim %s is not taken: %s", cache.MetaObjectToName(offered), why)
				above = append(above, event)
				event.About = *record.IDOf(offered).Ref()
				below = append(below, event)
			}
		}
		upperReport.Set(above)
		lowerReport.Set(below)
		select {
		case <-c.offersChanged:
		case <-ticker.C():
		case <-ctx.Done():
			return
		}
	}
}

// unreachableOffer says why an offer leads to no upper claim, and where to say so.
func (c *Controller) unreachableOffer(offered *pvc) (about corev1.ObjectReference, why string) {
	about = record.DriverRef()
	value := offered.Annotations[record.AnnOffer]
	switch offer, wellFormed := record.ParseOffer(value); {
	case offer.Owner != "" && offer.Owner != c.Owner:
		return about, ""
	case !wellFormed:
		return about, fmt.Sprintf("%.200q is malformed: set annotation %s to %s/<upper namespace>/<upper claim>", value, record.AnnOffer, c.Owner)
	default:
		claim := c.upper.Claims.Get(offer.To)
		if claim == nil {
			missing := fmt.Sprintf("upper claim %s does not exist yet: create it, or correct annotation %s", offer.To, record.AnnOffer)
			return about, cmp.Or(c.misplaced(offered, offer.To), missing)
		}
		return *record.IDOf(claim).Ref(), cmp.Or(c.misplaced(offered, offer.To), c.volumeOfAnother(claim))
	}
}

// volumeOfAnother says why a claim waits in vain, if the volume that it names is missing and was another claim's. The
// reconcile of that volume looks only at the other claim.
func (c *Controller) volumeOfAnother(claim *pvc) string {
	volume := claim.Spec.VolumeName
	if c.upper.Volumes.Get(cluster.Named(volume)) != nil {
		return ""
	}
	for _, marked := range c.lower.Claims.ByIndex(indexByUpperVolume, volume) {
		if lower, _ := c.ours(marked); lower != nil && lower.Record.UpperClaim.ObjectName() != cache.MetaObjectToName(claim) {
			return fmt.Sprintf("%s was the volume of claim %s: create this claim again, with a volumeName that was never used", volume, lower.Record.UpperClaim.ObjectName())
		}
	}
	return ""
}
