package snapshot

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/engine"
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

// Finding is an orphan, with what Events and advice need to know of it.
type Finding struct {
	Orphan
	Owner string
	// Record is the lower content's. It is nil if only a lower snapshot or an alias is left over.
	Record *record.LowerContent
	// goneHolder names a holder that no longer exists.
	goneHolder string
}

// AliasAdvice says what to do with an alias that is left over.
const AliasAdvice = "delete it if another lower content has its snapshotHandle, or the driver no longer has that snapshot"

// findOrphans returns the data, the lower snapshots and the aliases that no upper content accounts for. The empty owner stands
// for any. The contents of another upper cluster cannot be seen, and count as existing.
func findOrphans(records *record.Reader, owner string, upperCluster types.UID, lowerSnapshots []*volumeSnapshot,
	lowerContents, upperContents []*content) (all []Finding) {
	uids, named := map[string]types.UID{}, map[string]bool{}
	for _, upper := range upperContents {
		uids[upper.Name], named[upper.handle()] = upper.UID, upper.handle() != ""
	}
	type data struct{ driver, handle string }
	listed, inUse, dataOf := map[string]int{}, map[data]bool{}, map[string]data{}
	for _, lower := range lowerContents {
		dataOf[lower.Name] = data{lower.Spec.Driver, lower.handle()} // An alias has the same.
		f := Finding{Owner: lower.Labels[record.LabelDiskOwner]}
		if record.OwnedBy(f.Owner, owner) {
			f.Record, _ = records.LowerContent(lower) // A reconcile reports a damaged record.
		}
		if f.Record == nil {
			continue
		}
		for _, h := range f.Record.Holders {
			if h.Cluster == upperCluster && uids[h.Name] != h.UID {
				f.goneHolder = cmp.Or(f.goneHolder, h.Name)
			} else if record.Terminating(lower) {
				inUse[dataOf[lower.Name]] = true // Its lower snapshots keep the data for this holder, and are no orphans.
			}
		}
		if record.Terminating(lower) {
			continue
		}
		f.Orphan = Orphan{Handle: lower.upperHandle(f.Owner), LowerContent: lower.Name, Retained: f.goneHolder == ""}
		// An upper content that is no holder can still delete the data, unless the Retain is final.
		deletable := named[f.Handle] && lower.Labels[record.LabelFormerPolicy] != ""
		// A holder that is gone counts even beside others, since it keeps their release from deleting the data.
		if f.goneHolder != "" || len(f.Record.Holders) == 0 && !deletable {
			listed[lower.Name] = len(all)
			all = append(all, f)
		}
	}
	leftOver := func(lower metav1.Object) bool {
		cluster, upper := madeFor(lower)
		_, exists := uids[upper]
		return upper != "" && cluster == upperCluster && !exists && !record.Terminating(lower)
	}
	snapshots := map[cache.ObjectName]bool{}
	for _, snapshot := range lowerSnapshots {
		found, name := snapshot.Labels[record.LabelOwner], cache.MetaObjectToName(snapshot)
		if snapshots[name] = true; !record.OwnedBy(found, owner) || !leftOver(snapshot) {
			continue
		}
		if kept, exists := dataOf[snapshot.Status.Content]; exists && inUse[kept] {
			continue
		}
		if i, isListed := listed[snapshot.Status.Content]; isListed {
			all[i].LowerSnapshot = name
		} else {
			all = append(all, Finding{Owner: found, Orphan: Orphan{LowerContent: snapshot.Status.Content, LowerSnapshot: name}})
		}
	}
	for _, alias := range lowerContents {
		if leftOver(alias) && !snapshots[alias.snapshotName()] { // It names no owner, so each syncer between these clusters lists it.
			all = append(all, Finding{Orphan: Orphan{LowerContent: alias.Name}})
		}
	}
	return all
}

// OrphansIn applies the Controller's rule to what package inspect has listed.
func OrphansIn(owner string, upperCluster types.UID, lowerSnapshots, lowerContents, upperContents listing) ([]Finding, error) {
	snapshots, snapshotsErr := decodeAll[*volumeSnapshot](lowerSnapshots)
	below, belowErr := decodeAll[*content](lowerContents)
	above, aboveErr := decodeAll[*content](upperContents)
	return findOrphans(record.NewReader(), owner, upperCluster, snapshots, below, above), errors.Join(snapshotsErr, belowErr, aboveErr)
}

// findings reads the lower caches first, or a snapshot that is taken in between would look like an orphan.
func (c *Controller) findings() []Finding {
	if *c.unavailable.Load() != nil {
		return nil // Every upper content would seem to be missing.
	}
	all := findOrphans(c.records, c.Owner, c.upper.ID(), c.lowerSnapshots.List(), c.lowerContents.List(), c.upperContents.List())
	slices.SortFunc(all, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.LowerContent, b.LowerContent), cmp.Compare(a.LowerSnapshot.Name, b.LowerSnapshot.Name))
	})
	return all
}

// Orphans lists those that the caches show.
func (c *Controller) Orphans() (all []Orphan) {
	for _, f := range c.findings() {
		all = append(all, f.Orphan)
	}
	return all
}

// reportOrphans leaves out what was retained on purpose, as a backup tool does with each snapshot.
func (c *Controller) reportOrphans(ctx context.Context) {
	report := c.events.NewReport()
	engine.Every(ctx, c.Clock, c.OrphanInterval, nil, func() {
		var warnings []engine.Event
		for _, f := range c.findings() {
			switch {
			case f.Handle == "" && f.LowerSnapshot.Name != "":
				warnings = append(warnings, engine.Warning(record.DriverRef(), plan.ReasonOrphaned,
					"lower snapshot %s was made by %q for an upper content that is gone: it can be restored in the lower cluster. "+
						"Deleting it may give up its data", f.LowerSnapshot, c.Owner))
			case f.Record == nil:
				warnings = append(warnings, engine.Warning(record.DriverRef(), plan.ReasonOrphaned,
					"lower content %s was made for an upper content that is gone: %s", f.LowerContent, AliasAdvice))
			case f.goneHolder != "":
				warnings = append(warnings, engine.Warning(record.DriverRef(), plan.ReasonOrphaned,
					"lower content %s is kept for an upper content that is gone: to use it, create a content named %s with the handle %s",
					f.LowerContent, f.goneHolder, f.Handle))
			}
		}
		report.Set(warnings)
	})
}
