package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// lockedOut reports whether the claim is for one node, and is projected into another lower cluster.
func (w *World) lockedOut() bool {
	return w.Claim != nil && singleNode(w.Claim) && !w.ownOrNobodys(w.Claim.Annotations[record.AnnProjectedTo])
}

// singleNode reports whether a claim asks for writing from one node only.
func singleNode(claim *pvc) bool {
	modes := claim.Spec.AccessModes
	return !slices.Contains(modes, corev1.ReadWriteMany) &&
		!slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany})
}

// unreachable says why the lower cluster cannot reach an upper volume that is not ours.
func (w *World) unreachable() error {
	volume, source := w.Volume, &w.Volume.Spec.PersistentVolumeSource
	switch {
	case record.OwnerOf(volume) != "":
		return fmt.Errorf("volume %s lives in the lower cluster of %q: run the pod there", volume.Name, record.OwnerOf(volume))
	case volume.Annotations[record.AnnRetiredBy] != "":
		return fmt.Errorf(
			"volume %s lived in the lower cluster of %q, which was retired", volume.Name, volume.Annotations[record.AnnRetiredBy])
	case source.HostPath != nil || source.Local != nil:
		return fmt.Errorf(
			"volume %s is on one upper node's own disk, which no other cluster can reach: run the pod on that node", volume.Name)
	case !w.Projects:
		return fmt.Errorf(
			"volume %s belongs to the upper cluster: run the pod there, or set Options.Projection if it is network storage", volume.Name)
	case source.NFS != nil:
		return nil
	case source.CSI == nil:
		return fmt.Errorf("volume %s is neither NFS nor CSI, so it cannot be projected: run the pod in the upper cluster", volume.Name)
	case !slices.Contains(w.SharedDrivers, source.CSI.Driver):
		return fmt.Errorf("volume %s has driver %s: list it in Options.Projection.Drivers if the lower cluster runs it too", volume.Name,
			source.CSI.Driver)
	case !w.MapsSecrets && len(SecretsOf(source.CSI)) > 0:
		return fmt.Errorf("volume %s refers to a secret: set Options.Projection.MapSecret", volume.Name)
	}
	return nil
}

// SecretsOf returns the secret references of a source, which may be nil.
func SecretsOf(source *corev1.CSIPersistentVolumeSource) []*corev1.SecretReference {
	if source == nil {
		return nil
	}
	all := []*corev1.SecretReference{
		source.ControllerPublishSecretRef, source.ControllerExpandSecretRef,
		source.NodeStageSecretRef, source.NodePublishSecretRef, source.NodeExpandSecretRef,
	}
	return slices.DeleteFunc(all, func(ref *corev1.SecretReference) bool { return ref == nil })
}

// projecting reports whether a world is about a projection, existing or wanted.
func (w *World) projecting() bool {
	switch {
	case w.Lower != nil:
		return w.Lower.Record.Origin == record.OriginProjected
	case w.DiskRecord != nil:
		return w.DiskRecord.Projected
	}
	return w.ForPod && w.Record == nil && w.boundAbove() && w.unreachable() == nil
}

// boundAbove reports whether the upper claim and the upper volume name each other.
func (w *World) boundAbove() bool {
	return w.Volume != nil && w.InUse() && w.Claim.Spec.VolumeName == w.Name
}

// projectionOutdated reports whether the upper volume was made again under its name, for other storage.
func (w *World) projectionOutdated() bool {
	if w.Disk == nil || w.DiskRecord == nil {
		return false
	}
	above, below := record.DiskOf(w.Volume), record.DiskOf(w.Disk)
	bothCSI := w.Volume.Spec.CSI != nil && w.Disk.Spec.CSI != nil
	otherAttributes := bothCSI && !maps.Equal(w.Volume.Spec.CSI.VolumeAttributes, w.Disk.Spec.CSI.VolumeAttributes)
	return above.Driver != below.Driver || above.Handle != below.Handle || otherAttributes
}
