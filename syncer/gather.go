package syncer

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// pass is one reconcile of one upper volume.
type pass struct {
	*Syncer
	name      string
	interests []interest
	// peeking is set for a look without the volume's lock, which must leave no trace.
	peeking bool
	// sought is the lower claim whose disk, if it had one, only a live list can find. searched is set after that list.
	sought   *claimID
	searched bool

	claimView      view[*pvc]
	volumeView     view[*pv]
	lowerClaimView view[*pvc]
	diskView       view[*pv]
}

func (s *Syncer) newPass(name string) *pass {
	return &pass{
		Syncer:         s,
		name:           name,
		claimView:      view[*pvc]{kind: s.upperClaims},
		volumeView:     view[*pv]{kind: s.upperVolumes},
		lowerClaimView: view[*pvc]{kind: s.lowerClaims},
		diskView:       view[*pv]{kind: s.lowerVolumes},
	}
}

// forgetAnswers is called at each write. A write can take long, so a live read vouches for one write only.
func (p *pass) forgetAnswers() {
	p.claimView.answers, p.volumeView.answers, p.lowerClaimView.answers, p.diskView.answers = nil, nil, nil, nil
	p.searched = false
}

func (p *pass) await(object objects, name cache.ObjectName) {
	if i := (interest{object, name}); !p.peeking && !slices.Contains(p.interests, i) {
		p.interests = append(p.interests, i)
		p.tracker.await(p.name, i)
	}
}

func clusterScoped(name string) cache.ObjectName { return cache.ObjectName{Name: name} }

// gather builds the world from caches and earlier answers. It makes no request.
func (p *pass) gather() *world {
	p.claimView.asked, p.volumeView.asked, p.lowerClaimView.asked, p.diskView.asked, p.interests = nil, nil, nil, nil, nil
	p.sought = nil
	tr := p.tracker.recall(p.name)
	w := &world{Options: &p.options, name: p.name, now: p.options.Clock.Now(), memory: tr.memory, lowerScope: p.lower.Namespace}
	w.upperCluster, w.lowerCluster = p.clusterIDs()
	if w.since.IsZero() {
		w.since = w.now
	}
	if tr.state == stateOrphan {
		w.orphanSince, w.orphanBrake = p.tracker.orphanSince(p.name), p.tracker.braking(w.MaxOrphanShare)
	}

	if w.volume = p.volumeView.get(clusterScoped(p.name)); w.volume != nil && ownerOf(w.volume) == w.Owner {
		w.record, w.damage = readRecord[volumeRecord](w.volume)
		if terminating(w.volume) && p.volumeView.live(theUpperVolume) == 0 {
			observed, _ := p.upperVolumes.cache.Observed(clusterScoped(p.name))
			w.busy = observed == nil || !terminating(observed)
		}
	}
	p.gatherLowerClaims(w)
	p.gatherDisk(w)

	name := tr.claim
	switch {
	case w.record != nil && w.volume.Spec.ClaimRef != nil:
		name = cache.NewObjectName(w.volume.Spec.ClaimRef.Namespace, w.volume.Spec.ClaimRef.Name)
	case w.record != nil:
		name = cache.ObjectName{}
	case w.lower != nil:
		name = w.lower.record.UpperClaim.name()
	}
	if name.Namespace != "" && name.Name != "" {
		w.claim = p.claimView.get(name)
	}
	if w.claim != nil && (w.record == nil || w.lower == nil) {
		p.gatherForProvisioning(w)
	}
	w.live = p.claimView.live(theUpperClaim) | p.volumeView.live(theUpperVolume) |
		p.lowerClaimView.live(theLowerClaim) | p.diskView.live(theLowerVolume)
	if p.sought != nil {
		w.live &^= theLowerVolume
	}
	return w
}

func (s *Syncer) clusterIDs() (upper, lower types.UID) {
	if system, err := s.upperNamespaces.Get(metav1.NamespaceSystem); err == nil {
		upper = system.UID
	}
	if system := s.lowerNamespaces.get(clusterScoped(metav1.NamespaceSystem)); system != nil {
		lower = system.UID
	}
	return upper, lower
}

// ours returns a lower claim with its record, or nil if it is not ours.
func (s *Syncer) ours(claim *pvc) (*lowerClaim, error) {
	if claim == nil || ownerOf(claim) != s.options.Owner {
		return nil, nil
	}
	record, err := readRecord[claimRecord](claim)
	if record == nil {
		return nil, err
	}
	return &lowerClaim{claim, *record}, nil
}

func (p *pass) gatherLowerClaims(w *world) {
	var names []cache.ObjectName
	for _, claim := range p.lowerClaims.byIndex(indexByUpperVolume, p.name) {
		if ownerOf(claim) == w.Owner {
			names = append(names, cache.MetaObjectToName(claim))
		}
	}
	if w.record != nil && len(names) == 0 {
		names = append(names, w.record.LowerClaim.name())
	}
	if w.attempted != nil {
		names = append(names, *w.attempted)
	}
	names = slices.AppendSeq(names, maps.Keys(p.lowerClaimView.answers))

	var all []*lowerClaim
	for i, name := range names {
		claim := p.lowerClaimView.get(name)
		if claim == nil || claim.Annotations[annUpperVolume] != p.name || slices.Contains(names[:i], name) {
			continue
		}
		lower, err := p.ours(claim)
		if w.damage = errors.Join(w.damage, err); lower != nil {
			all = append(all, lower)
		}
	}
	w.lower, all = chooseLowerClaim(all, w.record)
	if w.lower != nil {
		w.lowerClass = p.classOf(w.lower)
	}
	for _, claim := range all {
		s := stray{lowerClaim: claim, class: p.classOf(claim)}
		if claim.Spec.VolumeName != "" {
			s.disk = p.diskView.get(clusterScoped(claim.Spec.VolumeName))
			s.diskRecord = p.recordOf(w, s.disk)
		}
		w.strays = append(w.strays, s)
	}
}

// classOf returns nil for a class that does not exist.
func (p *pass) classOf(claim *lowerClaim) *storagev1.StorageClass {
	class, _ := p.lowerClasses.Get(volumehelper.GetPersistentVolumeClaimClass(claim.pvc))
	return class
}

// recordOf returns nil unless the disk has our mark for this volume.
func (p *pass) recordOf(w *world, disk *pv) *diskRecord {
	if disk == nil || ownerOf(disk) != w.Owner || disk.Annotations[annUpperVolume] != p.name {
		return nil
	}
	record, err := readRecord[diskRecord](disk)
	w.damage = errors.Join(w.damage, err)
	return record
}

// chooseLowerClaim picks the lower claim that the record stands for. Two replicas that see the same claims pick the same.
func chooseLowerClaim(all []*lowerClaim, record *volumeRecord) (chosen *lowerClaim, strays []*lowerClaim) {
	const unfit = 3
	rank := func(c *lowerClaim) int {
		switch {
		case record != nil && record.LowerClaim == idOf(c.pvc):
			return 0
		case record != nil && !record.Unprovisioned && (c.Spec.VolumeName == "" || c.Spec.VolumeName != record.LowerVolume.Name):
			return unfit
		case terminating(c):
			return 2
		}
		return 1
	}
	slices.SortFunc(all, func(a, b *lowerClaim) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	if len(all) == 0 || rank(all[0]) == unfit {
		return nil, all
	}
	return all[0], all[1:]
}

func (p *pass) gatherDisk(w *world) {
	var name string
	switch {
	case w.lower != nil:
		name = w.lower.Spec.VolumeName
	case w.record == nil:
		name = projectedVolumeName(w.Owner, p.name)
	case w.record.LowerVolume.Name != "":
		name = w.record.LowerVolume.Name
	default:
		// The lower claim has gone before we saw it bound. A volume may still name it.
		p.await(theLowerClaim, w.record.LowerClaim.name())
		for _, disk := range p.lowerVolumes.byIndex(indexLooseDisks, looseOfClaim(w.record.LowerClaim.UID)) {
			name = disk.Name
		}
		for _, disk := range p.diskView.answers {
			if disk != nil && w.record.LowerClaim.is(disk.Spec.ClaimRef) {
				name = disk.Name
			}
		}
		if name == "" && !w.record.Unprovisioned && !p.searched {
			p.sought = &w.record.LowerClaim
		}
	}
	if name == "" {
		return
	}
	if w.disk = p.diskView.get(clusterScoped(name)); !w.diskBound() {
		// Nothing else leads from this lower volume's events to us.
		p.await(theLowerVolume, clusterScoped(name))
		w.disk = p.diskView.get(clusterScoped(name))
	}
	w.diskRecord = p.recordOf(w, w.disk)
	if w.lower == nil && w.diskRecord != nil && w.diskRecord.Projected {
		p.lowerClaimView.get(w.diskRecord.LowerClaim.name()) // Its absence is what a live read has to confirm.
	}
}
