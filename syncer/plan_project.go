package syncer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// projecting reports whether the upper volume is somebody's network storage that the lower cluster is to reach too.
func (w *world) projecting() bool {
	switch {
	case w.lower != nil:
		return w.lower.record.Origin == originProjected
	case w.diskRecord != nil:
		return w.diskRecord.Projected
	}
	return w.forPod && w.record == nil && w.volume != nil && w.inUse() && w.claim.Spec.VolumeName == w.name &&
		w.unprojectable(w.volume) == nil
}

func (w *world) planProjection() decision {
	wanted := w.volume != nil && w.inUse() && w.claim.Spec.VolumeName == w.name
	lockedOut := wanted && singleNode(w.claim) && !slices.Contains([]string{"", w.Owner}, w.claim.Annotations[annProjectedTo])
	ours := w.disk != nil && w.diskRecord != nil
	switch {
	case ours && !retained(w.disk) && !terminating(w.disk):
		return w.retain().in(stateProjected) // The lower cluster must never delete what it only borrows.

	case w.lower == nil && ours:
		if terminating(w.disk) {
			return resting(stateReleasing)
		}
		return w.once(theLowerClaim, decision{do: deleteProjection, volume: w.disk, state: stateReleasing})

	case w.lower != nil && terminating(w.lower):
		return resting(stateReleasing)

	case w.lower != nil && (w.claim == nil || w.claim.Spec.VolumeName != w.name || lockedOut):
		if otherCluster(w.lower.record.UpperCluster, w.upperCluster) {
			return w.orphaned()
		}
		return w.once(theUpperClaim|theLowerVolume, decision{do: deleteLowerClaim, claim: w.lower.pvc, state: stateReleasing})

	case w.lower != nil && wanted && w.projectionOutdated():
		return w.once(theUpperVolume|theLowerVolume, decision{do: deleteLowerClaim, claim: w.lower.pvc, state: stateReleasing})

	case lockedOut:
		return resting(stateNone)

	case !wanted:
		return resting(stateProjected) // The claim has lost its volume, or an informer is behind.

	case singleNode(w.claim) && w.claim.Annotations[annProjectedTo] == "":
		// The patch carries the claim's version, so of two lower clusters only one gets it.
		return patchClaim(lockClaim, w.claim, func(c *pvc) {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, annProjectedTo, w.Owner)
		}).in(statePending)

	case w.disk != nil && !ours:
		return resting(statePending).warn(reasonNameTaken, "lower volume %s already exists and is not owned by %q: delete it", w.disk.Name, w.Owner)

	case w.lower == nil:
		return w.createLower(w.newProjectedClaim)

	case w.disk == nil:
		if err := w.unprojectable(w.volume); err != nil {
			return resting(statePending).warn(reasonUnservable, "%v", err)
		}
		return decision{do: createProjection, volume: w.newProjectedVolume(), state: statePending}

	case !w.diskBound():
		return w.once(theLowerClaim, w.reserve())
	}
	return w.firstOf(stateProjected, w.syncMetadata)
}

// projectionOutdated reports whether the upper volume was made again under its name, for other storage.
func (w *world) projectionOutdated() bool {
	if w.disk == nil || w.diskRecord == nil {
		return false
	}
	above, below := diskOf(w.volume), diskOf(w.disk)
	return above.Driver != below.Driver || above.Handle != below.Handle ||
		w.volume.Spec.CSI != nil && w.disk.Spec.CSI != nil && !maps.Equal(w.volume.Spec.CSI.VolumeAttributes, w.disk.Spec.CSI.VolumeAttributes)
}

// singleNode reports whether a claim asks for writing from one node only.
func singleNode(claim *pvc) bool {
	modes := claim.Spec.AccessModes
	return !slices.Contains(modes, corev1.ReadWriteMany) &&
		!slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany})
}

// unprojectable says why the lower cluster cannot reach an upper volume that is not ours.
func (o *Options) unprojectable(volume *pv) error {
	source := &volume.Spec.PersistentVolumeSource
	switch {
	case ownerOf(volume) != "":
		return fmt.Errorf("volume %s lives in the lower cluster of %q: run the pod there", volume.Name, ownerOf(volume))
	case volume.Annotations[annRetiredBy] != "":
		return fmt.Errorf("volume %s lived in the lower cluster of %q, which was retired", volume.Name, volume.Annotations[annRetiredBy])
	case source.HostPath != nil || source.Local != nil:
		return fmt.Errorf("volume %s is on one upper node's own disk, which no other cluster can reach: run the pod on that node", volume.Name)
	case o.Projection == nil:
		return fmt.Errorf("volume %s belongs to the upper cluster: run the pod there, or set Options.Projection if it is network storage", volume.Name)
	case source.NFS != nil:
		return nil
	case source.CSI == nil:
		return fmt.Errorf("volume %s is neither NFS nor CSI, so it cannot be projected: run the pod in the upper cluster", volume.Name)
	case !slices.Contains(o.Projection.Drivers, source.CSI.Driver):
		return fmt.Errorf("volume %s has driver %s: list it in Options.Projection.Drivers if the lower cluster runs it too", volume.Name, source.CSI.Driver)
	case o.Projection.MapSecret == nil && len(secretsOf(source.CSI)) > 0:
		return fmt.Errorf("volume %s refers to a secret: set Options.Projection.MapSecret", volume.Name)
	}
	return nil
}

func secretsOf(source *corev1.CSIPersistentVolumeSource) []*corev1.SecretReference {
	if source == nil {
		return nil
	}
	all := []*corev1.SecretReference{
		source.ControllerPublishSecretRef, source.ControllerExpandSecretRef,
		source.NodeStageSecretRef, source.NodePublishSecretRef, source.NodeExpandSecretRef,
	}
	return slices.DeleteFunc(all, func(ref *corev1.SecretReference) bool { return ref == nil })
}

// mapSecrets changes a projection's secret references to lower ones.
func (o *Options) mapSecrets(ctx context.Context, upper, projection *pv) error {
	for _, ref := range secretsOf(projection.Spec.CSI) {
		lower, err := o.Projection.MapSecret(ctx, upper, *ref)
		if err != nil {
			return fmt.Errorf("secret %s/%s: %w", ref.Namespace, ref.Name, err)
		}
		*ref = lower
	}
	return nil
}

func (w *world) newProjectedClaim() (*pvc, decision) {
	return w.lowerClaimWith(originProjected, corev1.PersistentVolumeClaimSpec{
		AccessModes:      slices.Clone(w.claim.Spec.AccessModes),
		VolumeMode:       w.volume.Spec.VolumeMode,
		StorageClassName: ptr.To(""),
		VolumeName:       projectedVolumeName(w.Owner, w.name),
		Resources:        requesting(*w.volume.Spec.Capacity.Storage()),
	}), decision{}
}

// newProjectedVolume leaves out the node affinity, which speaks of upper nodes, and provisioned-by, which would invite
// the lower driver to delete the storage.
func (w *world) newProjectedVolume() *pv {
	upper := w.volume.Spec.DeepCopy()
	volume := &pv{
		ObjectMeta: metav1.ObjectMeta{Name: w.lower.Spec.VolumeName, Annotations: map[string]string{annUpperVolume: w.name}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource:        upper.PersistentVolumeSource,
			Capacity:                      upper.Capacity,
			AccessModes:                   upper.AccessModes,
			VolumeMode:                    upper.VolumeMode,
			MountOptions:                  upper.MountOptions,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
			ClaimRef:                      idOf(w.lower.pvc).ref(),
		},
	}
	mark(&volume.ObjectMeta, w.Owner, diskRecord{header: headerFor(volume), LowerClaim: idOf(w.lower.pvc), Projected: true})
	return volume
}
