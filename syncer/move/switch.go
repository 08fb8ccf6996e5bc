package move

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// A volume's affinity and a claim's volumeName cannot change, so the claim is deleted and created again. From before the
// deletion until a claim is bound, both volumes say Retain, and at least one is reserved for the claim's name. Which of
// them the binder gives it decides how the move ends.

// switchOver takes a verified move to its end. Each step does nothing if it has been done.
func (r *run) switchOver(ctx context.Context) (Result, error) {
	r.report(Switching)
	if err := r.retainBoth(ctx); err != nil {
		return Result{}, err
	}
	if err := r.removeStaging(ctx); err != nil {
		return Result{}, err
	}
	if err := r.reserve(ctx, r.newVolume(), r.Staging); err != nil {
		return Result{}, err
	}
	if err := r.deleteOldClaim(ctx); err != nil {
		return Result{}, err
	}
	return r.bindAgain(ctx, r.newVolume())
}

// retainBoth does nothing once finishMoved has given the new volume its policy.
func (r *run) retainBoth(ctx context.Context) error {
	if volume, err := r.volume(ctx, r.newVolume()); err != nil || volume != nil && volume.Annotations[annMovedFrom] != "" {
		return err
	}
	err := r.editVolume(ctx, r.OldVolume, func(old *pv) {
		if !record.Retained(old) {
			metav1.SetMetaDataAnnotation(&old.ObjectMeta, annFormerPolicy, string(old.Spec.PersistentVolumeReclaimPolicy))
			retain(old)
		}
	})
	if err != nil {
		return err
	}
	return r.editVolume(ctx, r.newVolume(), retain)
}

// reserve keeps a volume for the next claim of our name, if it was last that claim's. It waits until the binder has seen that.
func (r *run) reserve(ctx context.Context, name string, last record.ClaimID) error {
	before, volumeErr := r.volume(ctx, name)
	claim, claimErr := r.claim(ctx, r.name.Name) // In this order, a claim that the volume names and we do not see is gone.
	if err := errors.Join(volumeErr, claimErr); err != nil {
		return err
	}
	// The claim that was created for the volume may have been deleted again before the move had ended.
	if before != nil && r.namesUs(before) && record.Retained(before) && (claim == nil || claim.UID != before.Spec.ClaimRef.UID) {
		last = record.ClaimID{Namespace: r.name.Namespace, Name: r.name.Name, UID: before.Spec.ClaimRef.UID}
	}
	err := r.editVolume(ctx, name, func(volume *pv) {
		if last.UID != "" && last.Is(volume.Spec.ClaimRef) {
			volume.Spec.ClaimRef = r.reservation().Ref()
		}
	})
	if err != nil {
		return err
	}
	return r.await(ctx, func() (string, error) {
		switch volume, err := r.volume(ctx, name); {
		case err != nil:
			return "", err
		case !intact(volume) || !r.namesUs(volume):
			return "", fmt.Errorf("volume %s is lost, deleted or another claim's, and cannot be given to claim %s", name, r.name)
		case r.reservedForUs(volume) && volume.Status.Phase != corev1.VolumeAvailable:
			return fmt.Sprintf("volume %s to be Available", name), nil
		}
		return "", nil
	})
}

// reservation has no UID, so it stands for any claim of our name.
func (r *run) reservation() record.ClaimID {
	return record.ClaimID{Namespace: r.name.Namespace, Name: r.name.Name}
}

// namesUs reports whether a volume is reserved for a claim of our name, or has or had one.
func (r *run) namesUs(volume *pv) bool {
	ref := volume.Spec.ClaimRef
	return ref != nil && ref.Namespace == r.name.Namespace && ref.Name == r.name.Name
}

// unreserve makes a reserved volume Released again, by the claim that it had.
func (r *run) unreserve(ctx context.Context, name string, last record.ClaimID) error {
	return r.editVolume(ctx, name, func(volume *pv) {
		if r.reservedForUs(volume) {
			volume.Spec.ClaimRef = last.Ref()
		}
	})
}

func (r *run) reservedForUs(volume *pv) bool { return r.reservation().Is(volume.Spec.ClaimRef) }

// deleteOldClaim stores the very version of the claim that it deletes.
func (r *run) deleteOldClaim(ctx context.Context) error {
	err := r.await(ctx, func() (string, error) {
		claim, err := r.claim(ctx, r.name.Name)
		if err != nil || !r.isOld(claim) || record.Terminating(claim) {
			return "", err
		}
		if err := r.checkSwitch(ctx, claim); err != nil {
			return "", err
		}
		if waitsFor, err := r.checkNewDisk(ctx); waitsFor != "" || err != nil {
			return waitsFor, err
		}
		r.Manifest = manifestOf(claim)
		if err := r.save(ctx); err != nil {
			return "", err
		}
		// What the claim owns, such as a snapshot, must not be collected with it.
		orphan := metav1.DeletePropagationOrphan
		return "", r.claims().Delete(ctx, claim.Name, metav1.DeleteOptions{Preconditions: asRead(claim), PropagationPolicy: &orphan})
	})
	if err != nil {
		return err
	}
	return r.awaitOldClaimGone(ctx)
}

// checkSwitch is the last look before the claim is deleted. The copy may have taken hours.
func (r *run) checkSwitch(ctx context.Context, claim *pvc) error {
	if err := r.checkGate(claim); err != nil {
		return fmt.Errorf("%w: undo the move, and begin again", err)
	}
	old, oldErr := r.volume(ctx, r.OldVolume)
	volume, volumeErr := r.volume(ctx, r.newVolume())
	pods, podsErr := podsUsing(ctx, r.upper, r.name)
	if err := errors.Join(oldErr, volumeErr, podsErr, checkFinalizers(claim)); err != nil {
		return err
	}
	if old != nil && !record.Retained(old) {
		return fmt.Errorf("the Retain of volume %s was undone, so its disk would go with the claim: stop whatever does that", old.Name)
	}
	if !intact(volume) || !fits(claim, volume) {
		return fmt.Errorf("the new volume %s is lost, or claim %s has been resized or modified since it was made", r.newVolume(), r.name)
	}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" && !replaceable(&pod) {
			return fmt.Errorf("pod %s has come to use claim %s, and cannot be replaced: delete it", pod.Name, r.name)
		}
	}
	return r.checkStatefulSets(ctx, volume)
}

// checkNewDisk sees that the target can serve the claim now. Once that is bound to the new volume, there is no abort.
func (r *run) checkNewDisk(ctx context.Context) (waitsFor string, err error) {
	if _, err := r.runningTarget(ctx); err != nil {
		return "", err
	}
	disk, err := r.diskOf(ctx, r.target, r.newVolume())
	if err == nil && !record.Retained(disk) {
		waitsFor = fmt.Sprintf("%q to set lower volume %s to Retain", r.To, disk.Name)
	}
	return waitsFor, err
}

// replaceable reports whether a pod has never run, and would be made again.
func replaceable(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending && metav1.GetControllerOf(pod) != nil
}

// awaitOldClaimGone deletes the pods that hold the claim. They were scheduled to the old cluster, and wait at the gate.
// Their successors cannot be scheduled until there is a claim that is not being deleted.
func (r *run) awaitOldClaimGone(ctx context.Context) error {
	return r.await(ctx, func() (string, error) {
		pods, podsErr := podsUsing(ctx, r.upper, r.name) // If the claim is still the old one afterwards, these are its pods.
		claim, err := r.claim(ctx, r.name.Name)
		if err = errors.Join(podsErr, err); err != nil || !r.isOld(claim) {
			return "", err
		}
		waitsFor := fmt.Sprintf("claim %s to go, which has the finalizers %v", r.name, claim.Finalizers)
		for _, pod := range pods {
			if pod.Spec.NodeName == "" {
				continue
			}
			waitsFor = fmt.Sprintf("pod %s to go, which holds claim %s", pod.Name, r.name)
			if replaceable(&pod) && !record.Terminating(&pod) {
				err := r.upper.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: asRead(&pod)})
				if ignoreNotFound(err) != nil {
					return "", err
				}
			}
		}
		return waitsFor, nil
	})
}

// manifestOf leaves out what says where the claim was bound, and by whom.
func manifestOf(claim *pvc) *pvc {
	manifest := &pvc{Spec: *claim.Spec.DeepCopy()}
	manifest.Namespace, manifest.Name = claim.Namespace, claim.Name
	manifest.Labels, manifest.OwnerReferences = maps.Clone(claim.Labels), slices.Clone(claim.OwnerReferences)
	manifest.Annotations = maps.Clone(claim.Annotations)
	maps.DeleteFunc(manifest.Annotations, func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return domain == "pv.kubernetes.io" || domain == "volume.kubernetes.io" || key == volumehelper.AnnBetaStorageProvisioner ||
			key == record.AnnMoving || key == record.AnnServedBy
	})
	return manifest
}

// bindAgain creates the claim for a reserved volume, unless somebody else has been quicker, and ends the move.
func (r *run) bindAgain(ctx context.Context, volume string) (Result, error) {
	var bound string
	err := r.await(ctx, func() (string, error) {
		waitsFor := fmt.Sprintf("claim %s to be Bound", r.name)
		switch claim, err := r.claim(ctx, r.name.Name); {
		case err != nil:
			return "", err
		case claim == nil:
			return waitsFor, r.createClaim(ctx, volume)
		case claim.Status.Phase != corev1.ClaimBound || record.Terminating(claim):
			return waitsFor, nil
		default:
			bound = claim.Spec.VolumeName
			return "", nil
		}
	})
	if err != nil {
		return Result{}, err
	}
	if bound != r.OldVolume && bound != r.newVolume() {
		return Result{}, fmt.Errorf("somebody has created claim %s with another volume, and its data is in volume %s: "+
			"set volume %s to Retain, and delete that claim", r.name, volume, bound)
	}
	if err := r.editClaim(ctx, r.restoreMetadata); err != nil {
		return Result{}, err
	}
	if bound == r.OldVolume {
		return r.finishUndone(ctx)
	}
	return r.finishMoved(ctx)
}

func (r *run) createClaim(ctx context.Context, volume string) error {
	owners, err := r.liveOwners(ctx, r.Manifest.OwnerReferences)
	if err = errors.Join(err, r.renew(ctx)); err != nil {
		return err
	}
	claim := r.Manifest.DeepCopy()
	claim.Spec.VolumeName, claim.OwnerReferences = volume, owners
	if _, err := r.claims().Create(ctx, claim, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// restoreMetadata is for a claim that somebody else has created, from a template that lacks what was added later.
// Its owners are left to its creator, since an owner that we added could get it deleted.
func (r *run) restoreMetadata(claim *pvc) {
	for key, value := range r.Manifest.Labels {
		metav1.SetMetaDataLabel(&claim.ObjectMeta, key, value)
	}
	for key, value := range r.Manifest.Annotations {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, key, value)
	}
}

// finishMoved passes the old volume's policy on, once the target's syncer serves the claim.
func (r *run) finishMoved(ctx context.Context) (Result, error) {
	if err := r.unreserve(ctx, r.OldVolume, r.Claim); err != nil { // An abort may have come too late.
		return Result{}, err
	}
	if err := r.awaitServed(ctx); err != nil {
		return Result{}, err
	}
	old, err := r.volume(ctx, r.OldVolume)
	if err != nil {
		return Result{}, err
	}
	err = r.editVolume(ctx, r.newVolume(), func(volume *pv) {
		if volume.Annotations[annMovedFrom] == "" && old != nil {
			volume.Spec.PersistentVolumeReclaimPolicy = policyBeforeMove(old)
		}
		metav1.SetMetaDataAnnotation(&volume.ObjectMeta, annMovedFrom, r.OldVolume)
	})
	if err == nil {
		err = r.editVolume(ctx, r.OldVolume, func(old *pv) { delete(old.Annotations, annFormerPolicy) })
	}
	if err != nil {
		return Result{}, err
	}
	return keeping(r.To, old, r.Claim), r.end(ctx)
}

func (r *run) awaitServed(ctx context.Context) error {
	return r.await(ctx, func() (string, error) {
		volume, err := r.volume(ctx, r.newVolume())
		if intact(volume) && volume.Spec.ClaimRef != nil {
			if stored := r.records.OwnUpperVolume(volume, r.To); stored != nil && stored.UpperClaimUID == volume.Spec.ClaimRef.UID {
				return "", nil
			}
		}
		return fmt.Sprintf("%q to serve claim %s: check that its syncer runs, and see the claim's Events", r.To, r.name), err
	})
}

func policyBeforeMove(old *pv) corev1.PersistentVolumeReclaimPolicy {
	if policy := old.Annotations[annFormerPolicy]; policy != "" {
		return corev1.PersistentVolumeReclaimPolicy(policy)
	}
	return old.Spec.PersistentVolumeReclaimPolicy
}

// keeping is a result that names a volume as kept, if that was last this claim's and says Retain.
func keeping(owner string, volume *pv, last record.ClaimID) Result {
	if volume == nil || !record.Keeps(volume) || !last.Is(volume.Spec.ClaimRef) {
		return Result{Owner: owner}
	}
	return Result{Owner: owner, Kept: volume.Name, KeptFor: last.UID}
}
