package move

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer/internal/record"
)

// undo puts the old disk back in service, from any phase. Each step does nothing if it has been done.
func (r *run) undo(ctx context.Context) (Result, error) {
	r.report(Undoing)
	old, err := r.volume(ctx, r.OldVolume)
	if err != nil {
		return Result{}, err
	} else if r.Phase == verified && !r.Aborting && !intact(old) {
		return Result{}, fmt.Errorf("volume %s is lost or deleted, so the copy may be all that is left: finish the move", r.OldVolume)
	}
	r.Aborting = true
	if err := r.save(ctx); err != nil {
		return Result{}, err
	}
	// This comes first. A delete of the claim may still be on its way from a process that died, and would destroy the old
	// disk once that says Delete again. After this write it fails, since it carries the claim's version.
	err = r.editClaim(ctx, func(claim *pvc) {
		if !record.Terminating(claim) { // It may have been restored from a backup, with the annotation and a new UID.
			delete(claim.Annotations, record.AnnMoving)
		}
	})
	if err != nil {
		return Result{}, err
	}
	claim, err := r.claim(ctx, r.name.Name)
	switch {
	case err != nil:
		return Result{}, err
	case r.Phase != verified, r.isOld(claim) && !record.Terminating(claim):
		return r.finishUndone(ctx)
	case claim != nil && claim.Spec.VolumeName == r.newVolume():
		return r.switchOver(ctx)
	case !intact(old): // It has gone since the abort began, and there is nothing to bind.
		return r.finishUndone(ctx)
	}
	return r.bindOldAgain(ctx)
}

// bindOldAgain is for a claim that has been deleted. A StatefulSet may create it at any moment, and get either volume.
func (r *run) bindOldAgain(ctx context.Context) (Result, error) {
	if err := r.awaitOldClaimGone(ctx); err != nil {
		return Result{}, err
	}
	if err := r.reserve(ctx, r.OldVolume, r.Claim); err != nil {
		return Result{}, err
	}
	if err := r.unreserve(ctx, r.newVolume(), r.Staging); err != nil {
		return Result{}, err
	}
	return r.bindAgain(ctx, r.OldVolume)
}

// finishUndone removes what the move has made. Its claim is in service already, even if a lower cluster does not answer.
func (r *run) finishUndone(ctx context.Context) (Result, error) {
	err := r.editVolume(ctx, r.OldVolume, func(old *pv) {
		if inUse := old.Status.Phase == corev1.VolumeBound; inUse {
			old.Spec.PersistentVolumeReclaimPolicy = policyBeforeMove(old)
		}
		delete(old.Annotations, annFormerPolicy)
	})
	if err != nil {
		return Result{}, err
	}
	// The copy is settled even if a cluster is down. If that is for good, a person deletes the Lease, and the staging
	// claim goes with it.
	if err := errors.Join(r.settleCopy(ctx), r.unmountBoth(ctx)); err != nil {
		return Result{}, err
	}
	if err := r.removeStaging(ctx); err != nil {
		return Result{}, err
	}
	volume, err := r.volume(ctx, r.newVolume())
	if err != nil {
		return Result{}, err
	}
	result := Result{Owner: r.From}
	if volume != nil && record.Keeps(volume) {
		result.Kept = volume.Name
	}
	return result, r.end(ctx)
}

// settleCopy has the new disk destroyed if all that it holds is a copy of a disk that is still there, and otherwise kept.
// One that we never wrote to follows its class, as the disk of any claim does.
func (r *run) settleCopy(ctx context.Context) error {
	if r.Phase == begun {
		return nil
	}
	hasOriginal := r.seesOriginal(ctx)
	return r.editVolume(ctx, r.newVolume(), func(volume *pv) {
		if !r.Staging.Is(volume.Spec.ClaimRef) && !r.reservedForUs(volume) {
			return
		}
		stored := r.records.OwnUpperVolume(volume, r.To)
		neverInService := stored != nil && stored.UpperClaimUID == r.Staging.UID
		volume.Spec.ClaimRef = r.Staging.Ref()
		if retain(volume); hasOriginal && neverInService {
			volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
		}
	})
}

// seesOriginal reports whether live reads show the old disk, still in service. Any error is a no.
func (r *run) seesOriginal(ctx context.Context) bool {
	disk, diskErr := r.diskOf(ctx, r.source, r.OldVolume)
	claim, claimErr := r.claim(ctx, r.name.Name)
	switch {
	case diskErr != nil, claimErr != nil, claim == nil, record.Terminating(claim), claim.Spec.VolumeName != r.OldVolume:
		return false
	case r.isOld(claim):
		// The old lower claim goes at the switch. If it has gone and the old upper claim has not, the upper etcd may have
		// been restored to a time during the move, and the new disk would have all that was written since.
		return r.OldLower.Is(disk.Spec.ClaimRef) && disk.Status.Phase == corev1.VolumeBound
	}
	return disk.Status.Phase == corev1.VolumeBound || record.Retained(disk)
}

// clearStrayGate is for a claim that has the annotation and no move, as after a restore from a backup.
func (r *run) clearStrayGate(ctx context.Context) (Result, error) {
	claim, volume, err := r.claimAndVolume(ctx)
	if err != nil || claim.Annotations[record.AnnMoving] == "" {
		return Result{Owner: ownerOf(volume)}, err
	}
	// A move creates its Lease before it sets the annotation, and may have begun since we looked.
	if lease, err := orNil(r.leases.Get(ctx, leaseName(r.name.Name), metav1.GetOptions{})); err != nil {
		return Result{}, err
	} else if lease != nil {
		return Result{}, fmt.Errorf("another process is moving claim %s: wait for it, or stop it", r.name)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:null}}}`, claim.ResourceVersion, record.AnnMoving)
	_, err = r.claims().Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return Result{Owner: ownerOf(volume)}, err
}
