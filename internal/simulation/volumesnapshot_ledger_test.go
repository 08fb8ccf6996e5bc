package simulation

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/internal/fakecluster"
)

// snapshotLedger is the ledger's part for snapshots. Like the rest, it reads no record of the syncer's.
type snapshotLedger struct {
	// shots has each handle that a syncer has given out.
	shots map[string]*shot
	// wanted has, for an upper claim, the snapshots that its data source has named while it had no volume.
	wanted map[types.UID][]types.UID
	// handles has, for an upper snapshot, those of the contents that it has been bound to.
	handles map[types.UID][]string
	// keptBelow has the driver's handles for which the lower cluster has said Retain.
	keptBelow map[string]bool
	// spoilt has the lower snapshots that a stranger has deleted, as cluster/name.
	spoilt map[string]bool
	// earlier has a lower content as it was before a syncer's last change to its annotations.
	earlier map[types.UID]*content
}

func newSnapshotLedger() snapshotLedger {
	return snapshotLedger{
		shots: map[string]*shot{}, wanted: map[types.UID][]types.UID{}, handles: map[types.UID][]string{},
		keptBelow: map[string]bool{}, spoilt: map[string]bool{}, earlier: map[types.UID]*content{},
	}
}

// shot is the data behind an upper handle.
type shot struct {
	site *site
	// copy is the driver's handle.
	copy string
	// told has the upper contents that were told that they have the data, and that no syncer has let go, by name.
	told map[string]*holder
	// givenUp is set once a syncer has deleted its lower content with good reason.
	givenUp bool
}

// holder is an upper content that has been told.
type holder struct {
	uid types.UID
	// deleted is set once its deletion waits for the syncer, or a later content has its name.
	deleted bool
}

func (d *shot) data() fakecluster.Copy {
	found, _ := d.site.lower.Copy(d.copy)
	return found
}

func handleOf(c *content) string { return cmp.Or(c.Spec.Source.Snapshot, c.Status.Handle) }

// snapshotOf returns the snapshot that a content is bound to, or nil.
func (c *cluster) snapshotOf(bound *content) *volumeSnapshot {
	if user := c.VolumeSnapshot(bound.Spec.Ref.Namespace, bound.Spec.Ref.Name); user != nil && user.UID == bound.Spec.Ref.UID {
		return user
	}
	return nil
}

// asksToDestroy reports whether a driver would destroy a content's data.
func asksToDestroy(c *content) bool {
	return c != nil && terminating(c) && c.Spec.Policy == discard &&
		(metav1.HasAnnotation(c.ObjectMeta, fakecluster.AnnBeingDeleted) || c.Spec.Source.Snapshot != "" && c.Spec.Ref.UID == "")
}

func (s *sim) snapshotObjectChanged(c *cluster, change fakecluster.Change) {
	old, _ := change.Old.(*content)
	now, _ := change.New.(*content)
	switch top := len(c.sites) > 0; {
	case top && change.Resource == fakecluster.Contents:
		s.upperContentChanged(c, old, now)
	case top && s.acting != nil:
		s.failf("%s changed upper %s", change.Client, change.Resource)
	case change.Resource == fakecluster.Contents:
		s.lowerContentChanged(c, old, now)
	case s.acting != nil && change.Old != nil:
		s.checkNoRestoreNeeds(c, change.Old)
	}
	s.noteWanted(c)
}

func (s *sim) upperContentChanged(top *cluster, old, now *content) {
	last := cmp.Or(now, old)
	if old != nil && old.Status.Handle != "" && last.Status.Handle != old.Status.Handle {
		s.failf("the handle of %s has changed", describe(last))
	}
	if last.Spec.Ref.UID != "" && handleOf(last) != "" {
		s.handles[last.Spec.Ref.UID] = append(s.handles[last.Spec.Ref.UID], handleOf(last))
	}
	if s.acting != nil && now != nil && now.Status.Ready && !old.Status.Ready {
		s.noteReady(top, now)
	}
	d := s.shots[handleOf(last)]
	for _, earlier := range s.shots {
		if h := earlier.told[last.Name]; h != nil && h.uid != last.UID && cmp.Or(d, earlier) == earlier {
			h.deleted = true
		}
	}
	if d == nil || d.told[last.Name] == nil || d.told[last.Name].uid != last.UID {
		return
	}
	h := d.told[last.Name]
	h.deleted = h.deleted || terminating(last)
	if now == nil && s.acting != nil {
		delete(d.told, last.Name)
	}
}

// noteReady checks that a new snapshot is of its volume's disk. The handle's second part is the lower content's name.
func (s *sim) noteReady(top *cluster, ready *content) {
	site, handle := s.acting.site, ready.Status.Handle
	if s.shots[handle] == nil {
		lower := site.lower.Content(strings.Split(handle, "/")[1])
		if lower == nil || lower.Spec.Policy != retain {
			s.failf("%s is ready, and its data is not retained", describe(ready))
			return
		}
		s.count("snapshot taken")
		s.shots[handle] = &shot{site: site, copy: lower.Status.Handle, told: map[string]*holder{}}
	}
	d := s.shots[handle]
	if v := top.volumes[ready.Spec.Source.Volume]; d.site != site || v != nil && (v.disk == nil || v.disk.handle != d.data().Disk) {
		s.failf("%s was given a snapshot of disk %s by %s", describe(ready), d.data().Disk, site.name)
	}
	if earlier := d.told[ready.Name]; earlier == nil || earlier.uid != ready.UID {
		d.told[ready.Name] = &holder{uid: ready.UID, deleted: terminating(ready)}
	}
}

func (s *sim) lowerContentChanged(in *cluster, old, now *content) {
	if old == nil {
		return
	}
	if s.acting == nil && now != nil && old.Status.Handle == "" && now.Spec.Source.Volume != "" && now.Spec.Policy == retain && now.Labels[keyFormerPolicy] == "" {
		s.keptBelow[now.Status.Handle] = true // Its class says Retain.
	}
	if s.acting != nil && now != nil && !maps.Equal(old.Annotations, now.Annotations) {
		s.earlier[old.UID] = old
	}
	for _, handle := range slices.Sorted(maps.Keys(s.shots)) {
		switch d := s.shots[handle]; {
		case d.site.lower != in || d.copy != old.Status.Handle:
		case s.acting != nil && !terminating(old) && (now == nil || terminating(now)) && old.Spec.Policy == discard:
			s.checkGivingUp(s.acting, handle, d)
		case d.data().Destroyed && !d.givenUp:
			s.failf("the data of snapshot %s is destroyed, and nobody asked", handle)
		}
	}
}

// checkGivingUp checks a syncer's deletion of a lower content whose policy is Delete.
func (s *sim) checkGivingUp(by *process, handle string, d *shot) {
	asks := func(c *content) bool { return asksToDestroy(c) && cmp.Or(handleOf(c), handle) == handle }
	asked := slices.ContainsFunc(by.site.upper.Contents(), asks)
	switch {
	case !asked || by.astray():
		s.failf("%s gave up snapshot %s, and no content asks for that", by.name, handle)
	case s.keptBelow[d.copy]:
		s.failf("%s gave up snapshot %s, which the lower cluster retains", by.name, handle)
	}
	for _, name := range slices.Sorted(maps.Keys(d.told)) {
		if other := by.site.upper.Content(name); !d.told[name].deleted && other != nil && by.site.upper.snapshotOf(other) != nil {
			s.failf("%s gave up snapshot %s, which the snapshot of content %s is bound to", by.name, handle, name)
		}
	}
	s.count("snapshot destroyed")
	d.givenUp = true
}

// checkNoRestoreNeeds checks a syncer's deletion of a lower snapshot. A claim that is Pending protects itself upstairs.
func (s *sim) checkNoRestoreNeeds(in *cluster, gone fakecluster.Object) {
	for _, claim := range in.Claims() {
		if lower := s.lowerClaims[claim.UID]; lower != nil && lower.published && claim.Spec.VolumeName == "" && alive(claim) &&
			claim.Namespace == gone.GetNamespace() && fakecluster.RestoredFrom(claim) == gone.GetName() {
			s.failf("%s deleted lower snapshot %s, which %s has yet to be filled from", s.acting.name, gone.GetName(), describe(claim))
		}
	}
}

func (s *sim) noteWanted(c *cluster) {
	if !s.has(volumeSnapshots) {
		return
	}
	for _, claim := range c.Claims() {
		if from := c.VolumeSnapshot(claim.Namespace, fakecluster.RestoredFrom(claim)); from != nil && claim.Spec.VolumeName == "" && !slices.Contains(s.wanted[claim.UID], from.UID) {
			s.wanted[claim.UID] = append(s.wanted[claim.UID], from.UID)
		}
	}
}

// checkRestored checks what a lower provisioner has just filled a disk from.
func (s *sim) checkRestored(lower *lowerClaim) {
	in := lower.site.lower
	filled := in.Content(in.VolumeSnapshot(lower.Namespace, fakecluster.RestoredFrom(lower.pvc)).Status.Content).Status.Handle
	for _, wanted := range s.wanted[lower.upper.UID] {
		for _, handle := range s.handles[wanted] {
			if d := s.shots[handle]; d != nil && d.copy == filled {
				s.count("snapshot restored")
				return
			}
		}
	}
	s.failf("%s was filled from %s, which its upper claim's snapshot never had", describe(lower.pvc), filled)
}
