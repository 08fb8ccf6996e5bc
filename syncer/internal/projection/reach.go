package projection

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// Projector knows which upper volumes the lower cluster can reach. The zero value projects nothing new, and still
// looks after what has been projected.
type Projector struct {
	Enabled bool
	// Drivers and MapSecret are those of syncer.ProjectionOptions.
	Drivers   []string
	MapSecret func(context.Context, *pv, corev1.SecretReference) (corev1.SecretReference, error)
}

// Obstacle says why no pod in the lower cluster can use the claim of an upper volume that is not ours.
func (p Projector) Obstacle(w *plan.World) error {
	if err := p.unreachable(w.Volume); err != nil {
		return err
	}
	if lockedOut(w) {
		return fmt.Errorf("it is for one node, and is projected into the lower cluster of %q: once no pod there uses it, set its annotation %s to %q",
			w.Claim.Annotations[record.AnnProjectedTo], record.AnnProjectedTo, w.Owner)
	}
	return nil
}

// lockedOut reports whether the claim is for one node, and another lower cluster has it.
func lockedOut(w *plan.World) bool {
	return w.Claim != nil && singleNode(w.Claim) && !slices.Contains([]string{"", w.Owner}, w.Claim.Annotations[record.AnnProjectedTo])
}

// singleNode reports whether a claim asks for writing from one node only.
func singleNode(claim *pvc) bool {
	modes := claim.Spec.AccessModes
	return !slices.Contains(modes, corev1.ReadWriteMany) &&
		!slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany})
}

// unreachable says why the lower cluster cannot reach an upper volume that is not ours.
func (p Projector) unreachable(volume *pv) error {
	source := &volume.Spec.PersistentVolumeSource
	switch {
	case record.OwnerOf(volume) != "":
		return fmt.Errorf("volume %s lives in the lower cluster of %q: run the pod there", volume.Name, record.OwnerOf(volume))
	case volume.Annotations[record.AnnRetiredBy] != "":
		return fmt.Errorf("volume %s lived in the lower cluster of %q, which was retired", volume.Name, volume.Annotations[record.AnnRetiredBy])
	case source.HostPath != nil || source.Local != nil:
		return fmt.Errorf("volume %s is on one upper node's own disk, which no other cluster can reach: run the pod on that node", volume.Name)
	case !p.Enabled:
		return fmt.Errorf("volume %s belongs to the upper cluster: run the pod there, or set Options.Projection if it is network storage", volume.Name)
	case source.NFS != nil:
		return nil
	case source.CSI == nil:
		return fmt.Errorf("volume %s is neither NFS nor CSI, so it cannot be projected: run the pod in the upper cluster", volume.Name)
	case !slices.Contains(p.Drivers, source.CSI.Driver):
		return fmt.Errorf("volume %s has driver %s: list it in Options.Projection.Drivers if the lower cluster runs it too", volume.Name, source.CSI.Driver)
	case p.MapSecret == nil && len(secretsOf(source.CSI)) > 0:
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

// MapSecrets changes a projection's secret references to lower ones.
func (p Projector) MapSecrets(ctx context.Context, upper, projection *pv) error {
	for _, ref := range secretsOf(projection.Spec.CSI) {
		secret := *ref
		lower, err := engine.CallHook(ctx, "Options.Projection.MapSecret", func(ctx context.Context) (corev1.SecretReference, error) {
			return p.MapSecret(ctx, upper, secret)
		})
		if err != nil {
			return fmt.Errorf("secret %s/%s: %w", ref.Namespace, ref.Name, err)
		}
		*ref = lower
	}
	return nil
}
