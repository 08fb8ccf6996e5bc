package snapshot

import (
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// gatherer builds worlds from what a loop.Reader shows. It makes no request.
type gatherer struct {
	*plan.Settings
	records          *record.Reader
	upperID, lowerID func() types.UID
	// watched returns an upper content as the watch has shown it, without what live reads have added.
	watched func(cache.ObjectName) *content
	// unavailable points to nil once all informers have synced.
	unavailable atomic.Pointer[error]
}

// availability stands for whether the snapshots can be read.
var availability = loop.Key{Kind: plan.TheLowerContent, Topic: "availability"}

func (g *gatherer) whyUnavailable(r *loop.Reader) error {
	r.Await(availability)
	return *g.unavailable.Load()
}

func lowerContent(r *loop.Reader, name string) *content {
	return loop.Get[*content](r, plan.TheLowerContent, cluster.Named(name))
}

// gather builds a content's world. It is pure, and returns nil unless there is a content of the stand-in's.
func (g *gatherer) gather(r *loop.Reader, name string) *world {
	w := &world{Settings: g.Settings, Attempts: r.Attempts, upperCluster: g.upperID(), lowerCluster: g.lowerID()}
	w.upper = loop.Get[*content](r, plan.TheUpperContent, cluster.Named(name))
	if w.upper == nil || w.upper.Spec.Driver != record.StandInDriver {
		return nil
	}
	user := loop.Get[*volumeSnapshot](r, plan.TheUpperSnapshot, w.upper.snapshotName())
	if w.need, w.needLasts = needOf(r, w.upper, user); w.upper.boundTo(user) {
		w.user = user
	}
	if w.upper.handle() == "" {
		w.volume = volumeOf(r, w)
	}
	if w.owner() != w.Owner {
		return w
	}
	if w.upper.Annotations[record.AnnRecord] != "" {
		w.record, w.damage = g.records.UpperContent(w.upper)
	} else if w.volume != nil && record.OwnerOf(w.volume) == w.Owner {
		w.volumeRecord, w.damage = g.records.UpperVolume(w.volume)
	}
	if w.unavailable = g.whyUnavailable(r); w.unavailable == nil && w.damage == nil {
		g.gatherBelow(r, w)
	}
	return w
}

// volumeOf goes by the handle, which is a stand-in's name. A mirrored volume has the lower disk's handle instead.
func volumeOf(r *loop.Reader, w *world) *pv {
	name := w.upper.Spec.Source.Volume
	if w.user != nil {
		if claim := loop.Peek[*pvc](r, plan.TheUpperClaim, cache.NewObjectName(w.user.Namespace, w.user.Spec.Source.Claim)); claim != nil {
			name = claim.Spec.VolumeName
		}
	}
	volume := loop.Peek[*pv](r, plan.TheUpperVolume, cluster.Named(name))
	if volume == nil || volume.Spec.CSI == nil || volume.Spec.CSI.VolumeHandle != w.upper.Spec.Source.Volume {
		return nil
	}
	return volume
}

func (g *gatherer) gatherBelow(r *loop.Reader, w *world) {
	if w.record != nil {
		gatherOwn(r, w)
	}
	if name := lowerContentName(r, w); name != "" {
		w.lower = lowerContent(r, name)
	}
	if w.lower != nil && w.lower.Labels[record.LabelDiskOwner] == w.Owner {
		w.lowerRecord, w.damage = g.records.LowerContent(w.lower)
	}
	if !w.leaving() {
		return
	}
	if w.reaches() {
		if first := loop.Get[*volumeSnapshot](r, plan.TheLowerSnapshot, w.lower.snapshotName()); w.made(first) && w.lower.boundTo(first) {
			w.first = first
		}
		shown := g.watched(cluster.Named(w.upper.Name)) // Before the others, so that those are at least as recent.
		w.watchIsBehind = shown == nil || shown.UID != w.upper.UID || !shown.unwanted()
		gatherOthers(r, w)
	}
	g.gatherRestores(r, w)
}

// gatherOwn finds what the record says has been made below for the content, or is to be.
func gatherOwn(r *loop.Reader, w *world) {
	name := w.ownName()
	if w.own = loop.Get[*volumeSnapshot](r, plan.TheLowerSnapshot, name); w.own != nil {
		w.ownContent = lowerContent(r, w.own.contentName())
	}
	if alias := aliasNamed(r, w, name.Name); alias != nil && alias.Annotations[record.AnnUpperContent] == w.upperRef() {
		w.alias = alias
	}
	if w.upper.handle() == "" {
		w.source = sourceDisk(r, w)
	}
	w.namespaceMissing = loop.Peek[*corev1.Namespace](r, plan.TheLowerNamespace, cluster.Named(name.Namespace)) == nil
}

// aliasNamed does not have the alias read live while the snapshot is being taken. The sidecar then writes to the lower content
// each time that it polls the driver. A second read between our read of that content and our Retain would make a conflict likely.
func aliasNamed(r *loop.Reader, w *world, name string) *content {
	if beingTaken := w.upper.handle() == "" && !w.leaving(); beingTaken {
		return loop.Peek[*content](r, plan.TheLowerContent, cluster.Named(name))
	}
	return lowerContent(r, name)
}

// sourceDisk returns nil unless the lower claim that the snapshot is to be taken of serves the volume, with the recorded disk.
func sourceDisk(r *loop.Reader, w *world) *pv {
	take := w.record.Take
	claim := loop.Peek[*pvc](r, plan.TheLowerClaim, cache.NewObjectName(take.Namespace, take.Claim))
	if !w.servesVolume(claim) {
		return nil
	}
	disk := loop.Peek[*pv](r, plan.TheLowerVolume, cluster.Named(claim.Spec.VolumeName))
	if disk == nil || record.DiskOf(disk).Handle != take.Disk {
		return nil
	}
	return disk
}

func lowerContentName(r *loop.Reader, w *world) string {
	if handle := w.upper.handle(); handle != "" {
		return record.ParseHandle(handle).LowerContent
	}
	if w.record == nil {
		return ""
	}
	// The lower snapshot that took it may be gone, or be an earlier content's.
	taken := cache.NewObjectName(w.record.Take.Namespace, w.record.Take.Snapshot)
	for _, lower := range loop.Find[*content](r, plan.TheLowerContent, boundToName(taken)) {
		if lower.Labels[record.LabelDiskOwner] == w.Owner {
			return lower.Name
		}
	}
	if w.made(w.own) && w.alias == nil {
		return w.own.contentName()
	}
	return ""
}

// gatherRestores finds what has yet to be filled from a content that is leaving. Until then it has the only
// copy of their data.
func (g *gatherer) gatherRestores(r *loop.Reader, w *world) {
	w.restores = g.unfilledVolumes(r, w)
	for _, name := range w.sources() {
		claims := loop.Find[*pvc](r, plan.TheLowerClaim, gather.RestoredFrom(name))
		if live, listed := loop.List[*pvc](r, plan.TheLowerClaim, name.Namespace); listed {
			claims = live
		}
		for _, claim := range claims {
			if plan.SnapshotSourceOf(claim) == name.Name && g.lacksData(r, claim) {
				w.restores = append(w.restores, cache.MetaObjectToName(claim).String())
			}
		}
	}
}

func (g *gatherer) lacksData(r *loop.Reader, lower *pvc) bool {
	stored := g.records.OwnLowerClaim(lower, g.Owner)
	if lower.Spec.VolumeName == "" || stored == nil {
		return lower.Spec.VolumeName == ""
	}
	disk := loop.Peek[*pv](r, plan.TheLowerVolume, cluster.Named(lower.Spec.VolumeName))
	return gather.GotFreeVolume(&plan.LowerClaim{PersistentVolumeClaim: lower, Record: *stored}, disk)
}

// unfilledVolumes names the upper volumes that wait for the content's data. Those of other namespaces are left to another
// content of this cluster, if one holds the data.
func (g *gatherer) unfilledVolumes(r *loop.Reader, w *world) (names []string) {
	relieved := slices.ContainsFunc(w.holders(), func(h record.ContentHolder) bool { return h.Cluster == w.upperCluster && !w.sameName(h) })
	for _, volume := range loop.Find[*pv](r, plan.TheUpperVolume, gather.UnfilledFrom(w.upper.handle())) {
		if ref := volume.Spec.ClaimRef; relieved && (ref == nil || ref.Namespace != w.upper.Spec.Ref.Namespace) {
			continue
		}
		if stored, _ := g.records.UpperVolume(volume); stored != nil { // Its own reconcile reports a damaged record.
			names = append(names, stored.LowerClaim.ObjectName().String()+" (volume "+volume.Name+")")
		}
	}
	slices.Sort(names)
	return names
}
