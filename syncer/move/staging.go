package move

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// The new disk is made for an upper claim of our own, so that it gets the class, namespace and topology that the target's
// syncer gives any claim. It also has an upper volume before the user's claim is deleted, which an offer would not.

func (r *run) stagingName() string { return "tandem-move-" + r.id() }

// newStaging has the claim's annotations, which a driver may need to make the disk. It has none of its labels, by which
// an operator would take it for its own.
func (r *run) newStaging(claim *pvc) *pvc {
	staging := &pvc{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: r.stagingName()}, Spec: *claim.Spec.DeepCopy()}
	for key, value := range claim.Annotations {
		if !record.StaysInItsCluster(key) && !record.OfAnotherTool(key) {
			metav1.SetMetaDataAnnotation(&staging.ObjectMeta, key, value)
		}
	}
	metav1.SetMetaDataAnnotation(&staging.ObjectMeta, volumehelper.AnnSelectedNode, r.Node)
	spec := &staging.Spec
	spec.VolumeName, spec.DataSource, spec.DataSourceRef = "", nil, nil
	spec.StorageClassName = new(volumehelper.GetPersistentVolumeClaimClass(claim))
	if has := claim.Status.Capacity.Storage(); has.Cmp(*spec.Resources.Requests.Storage()) > 0 {
		spec.Resources.Requests[corev1.ResourceStorage] = *has // The data may fill all that the old disk has.
	}
	return staging
}

// stage has the target's syncer make a lower claim, and puts that on record.
func (r *run) stage(ctx context.Context, claim *pvc) error {
	if r.NewLower.UID != "" {
		return nil
	}
	staging, err := r.claim(ctx, r.stagingName())
	if err == nil && staging == nil {
		staging = r.newStaging(claim)
		lease := metav1.OwnerReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Name: leaseName(r.name.Name), UID: r.leaseUID}
		staging.OwnerReferences = []metav1.OwnerReference{lease}
		staging, err = r.claims().Create(ctx, staging, metav1.CreateOptions{})
	}
	if err != nil {
		return err
	}
	r.Staging = record.IDOf(staging)
	err = r.await(ctx, func() (string, error) {
		if _, err := r.stagedVolume(ctx); err != nil {
			return "", err
		}
		lower, err := r.findNewLower(ctx)
		if lower == nil {
			return fmt.Sprintf("%q to make a lower claim", r.To), err
		}
		r.NewLower = record.IDOf(lower)
		return "", nil
	})
	if err != nil {
		return err
	}
	return r.save(ctx)
}

// findNewLower looks in all namespaces. The upper volume would name the lower claim, but may itself wait for the disk.
func (r *run) findNewLower(ctx context.Context) (*pvc, error) {
	const anotherNamespace = ""
	for _, namespace := range []string{r.name.Namespace, anotherNamespace} {
		named := fields.OneTermEqualSelector("metadata.name", record.LowerClaimName(r.To, r.Staging, namespace).Name)
		all, err := r.target.client.CoreV1().PersistentVolumeClaims("").List(ctx, metav1.ListOptions{FieldSelector: named.String()})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.target, err)
		}
		for _, lower := range all.Items {
			if stored := r.records.OwnLowerClaim(&lower, r.To); stored != nil && stored.UpperClaim == r.Staging {
				return &lower, nil
			}
		}
	}
	return nil, nil
}

// stagedVolume returns the staging claim's volume, or nil until it is Bound. It fails if the target will give it none.
func (r *run) stagedVolume(ctx context.Context) (*pv, error) {
	switch staging, err := r.claim(ctx, r.Staging.Name); {
	case err != nil:
		return nil, err
	case staging == nil || staging.UID != r.Staging.UID || record.Terminating(staging):
		return nil, fmt.Errorf("staging claim %s was deleted", r.Staging.ObjectName())
	case staging.Spec.VolumeName == "" && staging.Annotations[volumehelper.AnnSelectedNode] != r.Node:
		return nil, fmt.Errorf("%q cannot make the new disk", r.To)
	case staging.Spec.VolumeName != "" && staging.Spec.VolumeName != r.newVolume():
		return nil, fmt.Errorf("the free volume %s took the place of a new disk: reserve it for the claim that it is meant for",
			staging.Spec.VolumeName)
	case staging.Status.Phase != corev1.ClaimBound:
		return nil, nil
	}
	return r.volume(ctx, r.newVolume())
}

// awaitNewDisk waits until the upper volume records the disk that our pod has, which keeps that disk from then on.
func (r *run) awaitNewDisk(ctx context.Context) error {
	return r.await(ctx, func() (string, error) {
		waitsFor := fmt.Sprintf("%q to record the new disk on volume %s", r.To, r.newVolume())
		volume, err := r.stagedVolume(ctx)
		if volume == nil {
			return waitsFor, err
		}
		switch stored := r.records.OwnUpperVolume(volume, r.To); {
		case stored == nil || stored.LowerClaim != r.NewLower || !intact(volume):
			return "", fmt.Errorf("volume %s no longer has lower claim %s in %q", volume.Name, r.NewLower.ObjectName(), r.To)
		case stored.LowerVolume.Name == "":
			return waitsFor, nil
		}
		return "", nil
	})
}

// intact reports whether an upper volume still leads to its disk, as far as its syncer knows.
func intact(volume *pv) bool {
	return volume != nil && !record.Terminating(volume) && volume.Annotations[record.AnnLost] == ""
}

// removeStaging deletes the staging claim, and waits until it is gone.
func (r *run) removeStaging(ctx context.Context) error {
	return r.await(ctx, func() (string, error) {
		staging, err := r.claim(ctx, r.stagingName())
		if staging == nil {
			return "", err
		}
		r.Staging = record.IDOf(staging)
		if volume := staging.Spec.VolumeName; volume != "" && volume != r.newVolume() {
			err = r.editVolume(ctx, volume, retain) // The binder gave it somebody's free volume.
		}
		if err == nil && !record.Terminating(staging) {
			err = ignoreNotFound(r.claims().Delete(ctx, staging.Name, metav1.DeleteOptions{Preconditions: asRead(staging)}))
		}
		return fmt.Sprintf("staging claim %s to go", r.Staging.ObjectName()), err
	})
}

func retain(volume *pv) {
	volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
}
