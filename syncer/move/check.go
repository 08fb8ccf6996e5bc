package move

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// check sees whether a move can begin, and fills in its first state. The result is where the data is now.
func (r *run) check(ctx context.Context, to string) (Result, error) {
	if to == "" || len(validation.IsValidLabelValue(to)) > 0 {
		return Result{}, fmt.Errorf("%q is not the owner of a syncer", to)
	}
	claim, volume, err := r.claimAndVolume(ctx)
	if err != nil {
		return Result{}, err
	}
	now := Result{Owner: ownerOf(volume)}
	if now.Owner == to {
		return r.lastResult(ctx, volume)
	}
	if err := r.checkClaim(claim, volume); err != nil {
		return now, err
	}
	r.state = state{
		Version: stateVersion, Phase: begun, From: now.Owner, To: to,
		Claim: record.IDOf(claim), OldVolume: volume.Name, OldLower: r.records.OwnUpperVolume(volume, "").LowerClaim,
	}
	r.chooseClusters()
	for _, check := range []func(context.Context) error{
		r.checkUnused,
		r.checkSource,
		func(ctx context.Context) error {
			_, err := r.liveOwners(ctx, claim.OwnerReferences) // It must not be the gap that shows a right to be missing.
			return err
		},
		func(ctx context.Context) error { return r.checkTarget(ctx, claim) },
	} {
		if err := check(ctx); err != nil {
			return now, err
		}
	}
	return now, nil
}

func (r *run) checkResume(to string) error {
	switch {
	case r.Aborting:
		return fmt.Errorf("%w: a move of claim %s to %q is being undone, which has to be completed first", ErrUnfinished, r.name, r.To)
	case r.To != to:
		return fmt.Errorf("%w: claim %s is on its way to %q, not to %q", ErrUnfinished, r.name, r.To, to)
	}
	return nil
}

// claimAndVolume returns a nil volume for a claim that has none.
func (r *run) claimAndVolume(ctx context.Context) (*pvc, *pv, error) {
	claim, err := r.claims().Get(ctx, r.name.Name, metav1.GetOptions{})
	if err != nil || claim.Spec.VolumeName == "" {
		return claim, nil, err
	}
	volume, err := r.volume(ctx, claim.Spec.VolumeName)
	if volume != nil && !record.IDOf(claim).Is(volume.Spec.ClaimRef) {
		volume = nil
	}
	return claim, volume, err
}

func ownerOf(volume *pv) string {
	if volume == nil {
		return ""
	}
	return record.OwnerOf(volume)
}

// lastResult repeats the result of the move that made a volume, for a caller that died before it had seen that.
func (r *run) lastResult(ctx context.Context, volume *pv) (Result, error) {
	now := Result{Owner: ownerOf(volume)}
	if volume.Annotations[annMovedFrom] == "" || !intact(volume) {
		return now, nil
	}
	old, err := r.volume(ctx, volume.Annotations[annMovedFrom])
	if old == nil || old.Status.Phase != corev1.VolumeReleased || !r.namesUs(old) {
		return now, err
	}
	return keeping(now.Owner, old, record.ClaimID{Namespace: r.name.Namespace, Name: r.name.Name, UID: old.Spec.ClaimRef.UID}), nil
}

func (r *run) checkClaim(claim *pvc, volume *pv) error {
	if ownerOf(volume) == "" || claim.Status.Phase != corev1.ClaimBound {
		return fmt.Errorf("claim %s is not Bound to a volume that a syncer serves", r.name)
	}
	writable := func(mode corev1.PersistentVolumeAccessMode) bool { return mode != corev1.ReadOnlyMany }
	switch stored := r.records.OwnUpperVolume(volume, ""); {
	case record.Terminating(claim) || record.Terminating(volume):
		return fmt.Errorf("claim %s or its volume is being deleted", r.name)
	case stored == nil || !intact(volume) || stored.Unfilled(claim.Spec.DataSourceRef != nil) || stored.Offered || stored.WrongDisk:
		return fmt.Errorf("claim %s has no disk that is known to hold its data: see kubectl tandem describe", r.name)
	case ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock:
		return fmt.Errorf("claim %s is a Block volume, and only files can be moved: copy it with another tool", r.name)
	case !slices.ContainsFunc(claim.Spec.AccessModes, writable):
		return fmt.Errorf("claim %s is only ReadOnlyMany, so its new disk could not be written: copy it with another tool", r.name)
	case slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Pod" }):
		return fmt.Errorf("claim %s belongs to a pod, and goes with it: only a claim that outlasts its pod can be moved", r.name)
	case strings.HasPrefix(claim.Name, "tandem-move-"):
		return fmt.Errorf("claim %s belongs to the move of another claim: finish or undo that", r.name)
	}
	return checkFinalizers(claim)
}

// checkFinalizers refuses a claim whose deletion would make another controller clean up after it.
func checkFinalizers(claim *pvc) error {
	for _, finalizer := range claim.Finalizers {
		if finalizer != "kubernetes.io/pvc-protection" {
			return fmt.Errorf("claim %s/%s has the finalizer %s, and a move deletes the claim for a moment: have its controller let go",
				claim.Namespace, claim.Name, finalizer)
		}
	}
	return nil
}

// checkUnused counts a pod that has ended too, since that keeps a claim from being deleted.
func (r *run) checkUnused(ctx context.Context) error {
	pods, err := podsUsing(ctx, r.upper, r.name)
	if len(pods) > 0 {
		return fmt.Errorf("pod %s uses claim %s: stop it, but do not scale down a StatefulSet whose whenScaled policy is Delete",
			pods[0].Name, r.name)
	}
	return err
}

func (r *run) checkSource(ctx context.Context) error {
	// It need not run. But a release that does not describe itself would not keep pods from the disk either.
	if _, _, err := r.syncerOf(ctx, r.From); err != nil {
		return err
	}
	if err := r.connect(ctx, r.source); err != nil {
		return err
	}
	if err := errors.Join(r.checkUpperRights(ctx), r.checkLowerRights(ctx, r.source, r.OldLower.Namespace)); err != nil {
		return err
	}
	if err := r.checkOldLower(ctx); err != nil {
		return err
	}
	return r.checkPod(ctx, r.source, r.OldLower.Namespace, readOnly)
}

// checkOldLower sees that the old lower claim has the recorded disk, and that nobody else may be writing to it.
func (r *run) checkOldLower(ctx context.Context) error {
	name := r.OldLower.ObjectName()
	volume, volumeErr := r.volume(ctx, r.OldVolume)
	lower, lowerErr := r.source.claim(ctx, name)
	pods, podsErr := podsUsing(ctx, r.source.client, name)
	if err := errors.Join(volumeErr, lowerErr, podsErr); err != nil {
		return err
	}
	var above *record.UpperVolume
	var below *record.LowerClaim
	if intact(volume) && lower != nil && lower.UID == r.OldLower.UID && !record.Terminating(lower) {
		above, below = r.records.OwnUpperVolume(volume, r.From), r.records.OwnLowerClaim(lower, r.From)
	}
	switch {
	case above == nil || below == nil || above.LowerVolume.Name != "" && above.LowerVolume.Name != lower.Spec.VolumeName:
		return fmt.Errorf("lower claim %s in %q does not have the disk of claim %s: see kubectl tandem describe", name, r.From, r.name)
	case len(below.Holders) > 1:
		return fmt.Errorf("another upper cluster holds the disk of claim %s too: delete the claim there, or drop that holder", r.name)
	}
	for _, pod := range pods {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			return fmt.Errorf("pod %s/%s in %s uses the disk of claim %s: stop it", pod.Namespace, pod.Name, r.source, r.name)
		}
	}
	return nil
}

// checkStatefulSets sees that a claim which a StatefulSet creates in the gap would get the reserved volume. One that does
// not fit that volume would get an empty disk.
func (r *run) checkStatefulSets(ctx context.Context, volume *pv) error {
	sets, err := r.upper.AppsV1().StatefulSets(r.name.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, set := range sets.Items {
		for _, template := range set.Spec.VolumeClaimTemplates {
			ordinal, named := strings.CutPrefix(r.name.Name, template.Name+"-"+set.Name+"-")
			if _, err := strconv.ParseUint(ordinal, 10, 32); named && err == nil && !fits(&template, volume) {
				return fmt.Errorf("StatefulSet %s asks for a larger size, or other modes or attributes, than claim %s has, "+
					"and could create it with an empty disk: make the two agree", set.Name, r.name)
			}
		}
	}
	return nil
}

// fits reports whether the binder would give a claim a volume that is reserved for it.
func fits(claim *pvc, volume *pv) bool {
	return volume.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0 &&
		volumehelper.CheckAccessModes(claim, volume) &&
		!volumehelper.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec) &&
		record.AttributeClassOf(&claim.Spec) == ptr.Deref(volume.Spec.VolumeAttributesClassName, "")
}
