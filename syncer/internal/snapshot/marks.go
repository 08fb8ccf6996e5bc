package snapshot

import (
	"slices"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// newRecord is for a content that has none. Unless the content has a handle, it says how to take the snapshot.
func newRecord(w *world) record.UpperContent {
	stored := w.volumeRecord
	if stored == nil {
		return record.UpperContent{LowerNamespace: w.MapNamespace(w.upper.Spec.Ref.Namespace)}
	}
	claim := stored.LowerClaim
	return record.UpperContent{LowerNamespace: claim.Namespace, Take: record.Take{
		Content: w.upper.UID, Namespace: claim.Namespace, Snapshot: w.ownNameIn(claim.Namespace), Claim: claim.Name,
		Disk: stored.LowerVolume.Handle,
	}}
}

// mark stores what is about to be made below, and holds the content until that is gone again.
func mark(w *world, stored record.UpperContent) plan.Decision {
	stored.UID, stored.LowerCluster = w.upper.UID, w.lowerCluster
	if w.reaches() {
		stored.Driver, stored.Handle = w.lower.Spec.Driver, w.lower.handle()
	}
	return plan.Edit(plan.MarkContent, w.upper, func(c *content) {
		stored.Mark(&c.ObjectMeta, w.Owner)
		if !record.Terminating(c) {
			record.SetFinalizer(&c.ObjectMeta, record.ContentFinalizer, true)
		}
	}).In(plan.Pending)
}

func letGo(w *world, do plan.Step) plan.Decision {
	return plan.Edit(do, w.upper, func(c *content) {
		record.SetFinalizer(&c.ObjectMeta, record.ContentFinalizer, false)
		record.SetFinalizer(&c.ObjectMeta, boundProtection, false)
	}).In(plan.Releasing)
}

// addHolder records the content as a holder, and retains the data, in one write.
func addHolder(w *world) plan.Decision {
	if w.isHolder() {
		return retain(w, w.holders())
	}
	holder := record.ContentHolder{Cluster: w.upperCluster, Name: w.upper.Name, UID: w.upper.UID}
	return retain(w, append(slices.DeleteFunc(slices.Clone(w.holders()), w.sameName), holder))
}

// retain sets the lower content's holders, and its policy to Retain. If holders may have been lost, that Retain is final.
func retain(w *world, holders []record.ContentHolder) plan.Decision {
	var stored record.LowerContent
	if w.lowerRecord != nil {
		if stored = *w.lowerRecord; w.lower.Spec.Policy == policyRetain && slices.Equal(holders, stored.Holders) && !w.overwritten() {
			return plan.Decision{}
		}
	}
	do := plan.RetainContent
	if stored.Holders = holders; w.lowerRecord == nil && w.upper.handle() == "" {
		do = plan.RetainNewContent
	}
	return plan.Edit(do, w.lower, func(c *content) {
		if stored.Mark(&c.ObjectMeta, w.Owner); c.Spec.Policy != policyRetain {
			c.Labels[record.LabelFormerPolicy], c.Spec.Policy = string(c.Spec.Policy), policyRetain
		}
		mended := c.Labels[record.LabelRecordDigest] == w.lower.Labels[record.LabelRecordDigest]
		marksRemoved := w.lowerRecord == nil && w.upper.handle() != ""
		if w.overwritten() && !mended || marksRemoved || retainedForGood(w.holders()) {
			delete(c.Labels, record.LabelFormerPolicy)
		}
	})
}
