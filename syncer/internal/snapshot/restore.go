package snapshot

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Source describes the snapshot that a claim is to be filled from, from the caches. The zero Source is for any other
// data source, which is the host's to map. mapsOthers is set if it does that.
func (c *Controller) Source(claim *corev1.PersistentVolumeClaim, mapsOthers bool) plan.Source {
	name, found := restoredFrom(claim)
	if !found {
		return plan.Source{}
	}
	s := plan.Source{Snapshot: true}
	wait := func(format string, args ...any) plan.Source {
		s.Pending, s.Why = true, fmt.Sprintf(format, args...)
		return s
	}
	refuse := func(format string, args ...any) plan.Source {
		s.Why = fmt.Sprintf(format, args...)
		return s
	}
	snapshot := c.upperSnapshots.Get(name)
	switch err := c.whyUnavailable(); {
	case snapshot == nil && mapsOthers, snapshot != nil && c.ofAnotherDriver(snapshot):
		return plan.Source{} // ConfirmForeign makes sure that a missing one is missing.
	case err != nil:
		return wait("%v", err)
	case snapshot == nil:
		return wait("snapshot %s does not exist", name.Name)
	}
	w := c.newPass(snapshot.contentName()).gather()
	switch {
	case w == nil || w.user == nil || w.user.UID != snapshot.UID || snapshot.Status.Content != w.upper.Name:
		return wait("snapshot %s and its content are not bound to each other", name.Name)
	case w.owner() != c.Owner:
		s.OtherOwner = w.owner()
		return refuse("snapshot %s is not in the lower cluster of %q: restore it where it lives", name.Name, c.Owner)
	case !w.marked() || !w.holds() || !w.upper.Status.Ready || !snapshot.Status.Ready:
		return wait("snapshot %s is not ready: see its status", name.Name)
	}
	s.Lower, s.Volume = w.ownName(), w.upper.handle()
	mode, size := ptr.Deref(claim.Spec.VolumeMode, corev1.PersistentVolumeFilesystem), resource.NewQuantity(w.lower.Status.RestoreSize, resource.BinarySI)
	switch {
	case claim.Spec.VolumeName == "" && (record.Terminating(snapshot) || record.Terminating(w.upper)):
		return refuse("snapshot %s is being deleted: restore another", name.Name)
	case claim.Spec.Resources.Requests.Storage().Cmp(*size) < 0:
		return refuse("snapshot %s needs %s: create the claim again with at least that", name.Name, size)
	case cmp.Or(w.lower.Spec.VolumeMode, mode) != mode:
		return refuse("snapshot %s is of a volume with mode %s: create the claim again with that", name.Name, w.lower.Spec.VolumeMode)
	case !w.ownHasData() || !w.own.Status.Ready || record.Terminating(w.own):
		return wait("lower snapshot %s is not ready: see the Events of snapshot %s", s.Lower, name.Name)
	}
	return s
}

func (c *Controller) ofAnotherDriver(snapshot *volumeSnapshot) bool {
	upper := c.upperContents.Get(cluster.Named(snapshot.contentName()))
	return upper != nil && upper.Spec.Driver != record.StandInDriver
}

// ConfirmForeign checks by a live read that a snapshot which Source has left to the host is not one of ours.
func (c *Controller) ConfirmForeign(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	name, found := restoredFrom(claim)
	if !found {
		return nil
	}
	if snapshot := c.upperSnapshots.Get(name); snapshot == nil {
		if late, err := c.upperSnapshots.Read(ctx, name); late == nil {
			return err
		}
	} else if c.ofAnotherDriver(snapshot) {
		return nil
	}
	return fmt.Errorf("the cache did not show snapshot %s yet", name)
}
