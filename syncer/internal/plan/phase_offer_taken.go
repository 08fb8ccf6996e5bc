package plan

import "github.com/tandem/tandem/syncer/internal/record"

// takenOffer returns the offer that the upper volume has recorded, unless another has taken the claim since.
func (w *World) takenOffer() *Offer {
	for i, o := range w.Offers {
		recorded := record.IDOf(o.Claim) == w.Record.LowerClaim && o.Disk != nil && w.Record.LowerVolume.Is(o.Disk)
		heldElsewhere := o.Record != nil && w.Unmarked != nil && o.Record.Holders.Outside(w.UpperCluster)
		taken := o.Serves != nil || !w.ownOrNobodys(record.OwnerOf(o.Claim)) || heldElsewhere
		if recorded && !taken && o.Damage == nil {
			return &w.Offers[i]
		}
	}
	return nil
}

func planOfferTaken(w *World) Decision {
	offer := w.takenOffer()
	stored := record.LowerClaim{Holders: w.Holders(), Route: w.Route}
	if offer.Record != nil {
		stored = *offer.Record
	}
	stored.Origin, stored.Binding, stored.UpperClaim = record.OriginOffered, false, record.IDOf(w.Claim)
	stored.Holders, stored.Retain = stored.Holders.With(w.asHolder()), record.Keeps(w.Volume)
	stored.Sent.AttributeClass = ""
	class := record.AttributeClassOf(&w.Claim.Spec)
	if mapped := w.AttributeClasses[class]; mapped != "" && mapped == record.AttributeClassOf(&offer.Claim.Spec) {
		stored.Sent.AttributeClass = class
	}
	return Edit(MarkOffered, offer.Claim, func(c *pvc) {
		record.MetadataOf(w.Claim, w.CopyKey).ApplyTo(&c.ObjectMeta, &stored.Sent)
		stored.TakeOver(c, w.Owner, w.Name, !w.DisableLowerFinalizer)
	}).In(Pending).Tell(ReasonOfferAccepted, "this claim is served from lower claim %s, which was offered to it", offer.name())
}
