package snapshot

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// pass is one reconcile of one upper content.
type pass struct {
	*Controller
	name string

	upperView, lowerView cluster.View[*content]
	snapshotView         cluster.View[*volumeSnapshot]
	// listed is the lower claims of the namespaces that were listed live.
	listed map[string][]*corev1.PersistentVolumeClaim
}

func (c *Controller) newPass(name string) *pass {
	p := &pass{Controller: c, name: name}
	p.upperView.Kind, p.lowerView.Kind, p.snapshotView.Kind = c.upperContents.Kind, c.lowerContents.Kind, c.lowerSnapshots.Kind
	return p
}

// gather builds the world from caches and earlier answers. It returns nil unless there is a content of the stand-in's.
func (p *pass) gather() *world {
	p.upperView.Begin()
	p.lowerView.Begin()
	p.snapshotView.Begin()
	w := &world{Settings: &p.Settings, upperCluster: p.upper.ID(), lowerCluster: p.lower.ID(), lowerScope: p.lower.Namespace, now: p.Clock.Now()}
	w.upper = p.upperView.Get(cluster.Named(p.name))
	if w.upper == nil || w.upper.Spec.Driver != record.StandInDriver {
		return nil
	}
	if user := p.upperSnapshots.Get(w.upper.snapshotName()); w.upper.boundTo(user) {
		w.user = user
	}
	if w.upper.handle() == "" {
		w.volume = p.volumeOf(w)
	}
	if w.owner() != w.Owner {
		return w
	}
	if w.upper.Annotations[record.AnnRecord] != "" {
		w.record, w.damage = p.records.UpperContent(w.upper)
	} else if w.volume != nil && record.OwnerOf(w.volume) == w.Owner {
		w.volumeRecord, w.damage = p.records.UpperVolume(w.volume)
	}
	if w.unavailable = p.whyUnavailable(); w.unavailable == nil && w.damage == nil {
		p.gatherBelow(w)
	}
	return w
}

// volumeOf goes by the handle, which is a stand-in's name. A mirrored volume has the lower disk's handle instead.
func (p *pass) volumeOf(w *world) *corev1.PersistentVolume {
	name := w.upper.Spec.Source.Volume
	if w.user != nil {
		if claim := p.upper.Claims.Get(cache.NewObjectName(w.user.Namespace, w.user.Spec.Source.Claim)); claim != nil {
			name = claim.Spec.VolumeName
		}
	}
	volume := p.upper.Volumes.Get(cluster.Named(name))
	if volume == nil || volume.Spec.CSI == nil || volume.Spec.CSI.VolumeHandle != w.upper.Spec.Source.Volume {
		return nil
	}
	return volume
}

func (p *pass) gatherBelow(w *world) {
	if w.record != nil {
		name := w.ownName()
		if w.own = p.snapshotView.Get(name); w.own != nil {
			w.ownContent = p.lowerView.Get(cluster.Named(w.own.contentName()))
		}
		if alias := p.lowerView.Get(cluster.Named(name.Name)); alias != nil && alias.Annotations[record.AnnUpperContent] == w.upperRef() {
			w.alias = alias
		}
		if take := w.record.Take; w.upper.handle() == "" {
			var disk *corev1.PersistentVolume
			if claim := p.lower.Claims.Get(cache.NewObjectName(take.Namespace, take.Claim)); w.servesVolume(claim) {
				disk = p.lower.Volumes.Get(cluster.Named(claim.Spec.VolumeName))
			}
			w.sourceGone = disk == nil || record.DiskOf(disk).Handle != take.Disk
		}
		w.namespaceMissing = p.lower.Namespaces.Get(cluster.Named(name.Namespace)) == nil
	}
	if name := p.lowerContentName(w); name != "" {
		w.lower = p.lowerView.Get(cluster.Named(name))
	}
	if w.lower != nil && w.lower.Labels[record.LabelDiskOwner] == w.Owner {
		w.lowerRecord, w.damage = p.records.LowerContent(w.lower)
	}
	if !record.Terminating(w.upper) {
		return
	}
	if w.reaches() {
		if first := p.snapshotView.Get(w.lower.snapshotName()); w.made(first) && w.lower.boundTo(first) {
			w.first = first
		}
		w.awaited = slices.ContainsFunc(p.upperContents.ByIndex(indexBySource, ofLowerContent(w.lower.Name)), func(other *content) bool {
			return other.handle() == w.handleOf(w.lower) && !record.Terminating(other) &&
				other.Annotations[record.AnnRetiredBy] == "" && !slices.ContainsFunc(w.holders(), func(h record.ContentHolder) bool { return h.UID == other.UID })
		})
	}
	p.gatherRestores(w)
}

func (p *pass) lowerContentName(w *world) string {
	if handle := w.upper.handle(); handle != "" {
		return record.ParseHandle(handle).LowerContent
	}
	if w.record == nil {
		return ""
	}
	// The lower snapshot that took it may be gone, or be an earlier content's.
	taken := cache.NewObjectName(w.record.Take.Namespace, w.record.Take.Snapshot)
	for _, lower := range p.lowerContents.ByIndex(indexBySnapshot, taken.String()) {
		if lower.Labels[record.LabelDiskOwner] == w.Owner {
			return lower.Name
		}
	}
	if w.made(w.own) && w.alias == nil {
		return w.own.contentName()
	}
	return ""
}

// live returns what this round of gathering had from an API server.
func (p *pass) live(w *world) (live objects) {
	for object, isLive := range map[objects]bool{
		theUpperContent: p.upperView.Live(), theLowerContent: p.lowerView.Live(), theLowerSnapshots: p.snapshotView.Live(),
		theRestores: !slices.ContainsFunc(w.sources(), func(name cache.ObjectName) bool { _, listed := p.listed[name.Namespace]; return !listed }),
	} {
		if isLive {
			live |= object
		}
	}
	return live
}

func (p *pass) readLive(ctx context.Context, w *world, read objects) (err error) {
	if read&theLowerContent != 0 {
		err = p.lowerView.ReadLive(ctx)
	}
	if read&theLowerSnapshots != 0 && err == nil {
		err = p.snapshotView.ReadLive(ctx)
	}
	if read&theUpperContent != 0 && err == nil {
		err = p.upperView.ReadLive(ctx)
	}
	if read&theRestores == 0 || err != nil {
		return err
	}
	p.listed = map[string][]*corev1.PersistentVolumeClaim{}
	for _, name := range w.sources() {
		if _, listed := p.listed[name.Namespace]; listed {
			continue
		}
		claims, err := cluster.List[*corev1.PersistentVolumeClaim](ctx, p.lower, metav1.ListOptions{}, p.lower.Client.CoreV1().PersistentVolumeClaims(name.Namespace).List)
		if err != nil {
			return fmt.Errorf("list the lower claims: %w", err)
		}
		p.listed[name.Namespace] = slices.Collect(maps.Values(claims))
	}
	return nil
}
