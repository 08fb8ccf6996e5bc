package snapshot

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Orphan is syncer.SnapshotOrphan.
type Orphan struct {
	Handle        string
	LowerContent  string
	LowerSnapshot cache.ObjectName
	Retained      bool
}

// Orphans lists, from the caches, the data and the lower snapshots that no upper content accounts for.
func (c *Controller) Orphans() (all []Orphan) {
	if *c.unavailable.Load() != nil {
		return nil // Every upper content would seem to be missing.
	}
	listed := map[string]int{}
	for _, lower := range c.lowerContents.List() {
		stored := c.recordOf(lower)
		if stored == nil || record.Terminating(lower) {
			continue
		}
		// A holder that has vanished counts even beside others, since it keeps their release from deleting the data.
		vanished := c.vanishedHolder(stored) != ""
		retainedForGood := lower.Labels[record.LabelFormerPolicy] == "" // No upper content's deletion will end that.
		if vanished || len(stored.Holders) == 0 && (retainedForGood || !c.named(lower)) {
			listed[lower.Name] = len(all)
			all = append(all, Orphan{Handle: c.handleOf(lower), LowerContent: lower.Name, Retained: !vanished})
		}
	}
	for _, snapshot := range c.lowerSnapshots.List() {
		if !c.made(snapshot) || record.Terminating(snapshot) || c.present(makerOf(snapshot)) {
			continue
		}
		if i, found := listed[snapshot.Status.Content]; found {
			all[i].LowerSnapshot = cache.MetaObjectToName(snapshot)
		} else {
			all = append(all, Orphan{LowerContent: snapshot.Status.Content, LowerSnapshot: cache.MetaObjectToName(snapshot)})
		}
	}
	slices.SortFunc(all, func(a, b Orphan) int {
		return cmp.Or(cmp.Compare(a.LowerContent, b.LowerContent), cmp.Compare(a.LowerSnapshot.Name, b.LowerSnapshot.Name))
	})
	return all
}

// named reports whether an upper content that is no holder still leads to the data.
func (c *Controller) named(lower *content) bool {
	return slices.ContainsFunc(c.clusters.Find(loop.Key{Kind: plan.TheUpperContent, Topic: withDataIn(lower.Name)}),
		func(upper loop.Object) bool {
			return upper.(*content).handle() == c.handleOf(lower)
		})
}

// present reports whether an upper content exists. Those of another upper cluster cannot be seen, and count as existing.
func (c *Controller) present(upperCluster types.UID, content string) bool {
	return upperCluster != c.upper.ID() || c.upperContents.Get(cluster.Named(content)) != nil
}

// recordOf returns nil unless a lower content has a record of ours that can be read. A reconcile reports a damaged one.
func (c *Controller) recordOf(lower *content) *record.LowerContent {
	if lower == nil || lower.Labels[record.LabelDiskOwner] != c.Owner {
		return nil
	}
	stored, _ := c.records.LowerContent(lower)
	return stored
}

// vanishedHolder returns the name of a holder that is gone, or "".
func (c *Controller) vanishedHolder(stored *record.LowerContent) string {
	if stored != nil {
		for _, holder := range stored.Holders {
			if now := c.upperContents.Get(cluster.Named(holder.Name)); holder.Cluster == c.upper.ID() && (now == nil || now.UID != holder.UID) {
				return holder.Name
			}
		}
	}
	return ""
}

// reportOrphans leaves out what was retained on purpose, as a backup tool does with each snapshot.
func (c *Controller) reportOrphans(ctx context.Context) {
	report := c.events.NewReport()
	engine.Every(ctx, c.Clock, c.OrphanInterval, nil, func() {
		var warnings []engine.Event
		for _, o := range c.Orphans() {
			if o.Handle == "" && o.LowerSnapshot.Name != "" {
				warnings = append(warnings, engine.Warning(record.DriverRef(), plan.ReasonOrphaned,
					"lower snapshot %s was made by %q for an upper content that is gone: it can be restored in the lower cluster. "+
						"Deleting it may give up its data", o.LowerSnapshot, c.Owner))
			} else if holder := c.vanishedHolder(c.recordOf(c.lowerContents.Get(cluster.Named(o.LowerContent)))); holder != "" {
				warnings = append(warnings, engine.Warning(record.DriverRef(), plan.ReasonOrphaned,
					"lower content %s is kept for an upper content that is gone: to use it, create a content named %s with the handle %s",
					o.LowerContent, holder, o.Handle))
			}
		}
		report.Set(warnings)
	})
}
