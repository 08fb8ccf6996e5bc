package syncer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// ErrPermanent is wrapped by an error of PreparePod that trying again will not cure, as when a claim lives in another
// cluster. All its other errors are temporary.
var ErrPermanent = errors.New("the pod cannot run in this lower cluster")

func permanent(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrPermanent, fmt.Sprintf(format, args...))
}

// PreparePod makes sure of an upper pod's claims, and returns a copy of the pod that can use them in the lower cluster.
// The copy has the lower namespace, which then exists, and the lower claims' names, and its generic ephemeral volumes
// are references to claims. If the pod was bound to one of the virtual nodes, the copy is not bound, because only the
// lower scheduler can have a waiting claim provisioned. All else, such as the UID and the owners, is for the caller.
//
// PreparePod is idempotent, makes no request for a claim that is served and bound, and never waits for one to be Bound.
// A pod without claims passes even if its namespace is not served, and that namespace is not created.
// PreparePod needs Run. Try again later unless the error wraps ErrPermanent.
func (s *Syncer) PreparePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	if pod == nil {
		return nil, fmt.Errorf("syncer: %w", permanent("the pod is nil"))
	}
	lower, err := s.preparePod(ctx, pod)
	if err != nil {
		return nil, fmt.Errorf("syncer: pod %s: %w", cache.MetaObjectToName(pod), err)
	}
	return lower, nil
}

func (s *Syncer) preparePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()

	lower := pod.DeepCopy()
	lower.Namespace = s.options.MapNamespace(pod.Namespace)
	if reasons := validation.IsDNS1123Label(lower.Namespace); len(reasons) > 0 {
		return nil, permanent("its namespace is mapped to %q, which is invalid: %s", lower.Namespace, strings.Join(reasons, ", "))
	}
	if s.isVirtualNode(pod.Spec.NodeName) {
		lower.Spec.NodeName = ""
	}
	// Every claim is tried, so that one which is late does not hold up the others, or hide one that will never do.
	var errs []error
	for i := range lower.Spec.Volumes {
		if err := s.prepareVolume(ctx, pod, lower.Namespace, &lower.Spec.Volumes[i]); err != nil {
			errs = append(errs, fmt.Errorf("volume %s: %w", lower.Spec.Volumes[i].Name, err))
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	if !s.options.DisableNamespaceCreation && s.options.ServeNamespace(pod.Namespace) {
		if err := s.ensureNamespace(ctx, lower.Namespace); err != nil {
			return nil, fmt.Errorf("%s: %w", createNamespace, err)
		}
	}
	return lower, nil
}

func (s *Syncer) prepareVolume(ctx context.Context, pod *corev1.Pod, lowerNamespace string, volume *corev1.Volume) error {
	var use corev1.PersistentVolumeClaimVolumeSource
	switch {
	case volume.PersistentVolumeClaim != nil:
		use = *volume.PersistentVolumeClaim
	case volume.Ephemeral != nil:
		use.ClaimName = ephemeral.VolumeClaimName(pod, volume)
	default:
		return nil
	}
	name := cache.NewObjectName(pod.Namespace, use.ClaimName)
	claim := s.upperClaims.get(name)
	if claim != nil && claim.Spec.VolumeName == "" {
		// The informer may be behind, and the binder may have chosen another volume than the one made for the claim.
		var err error
		if claim, err = s.upperClaims.read(ctx, name); err != nil {
			return err
		}
	}
	if claim == nil {
		if s.upper.Namespace != "" && s.upper.Namespace != pod.Namespace {
			return permanent("the upper informers watch only namespace %s", s.upper.Namespace)
		}
		return fmt.Errorf("claim %s does not exist yet", name)
	}
	if volume.Ephemeral != nil {
		// This passes if the claim is an earlier pod's, which the garbage collector is about to delete.
		if err := ephemeral.VolumeIsForPod(pod, claim); err != nil {
			return err
		}
	}
	lower, err := s.prepareClaim(ctx, claim)
	if err != nil {
		return fmt.Errorf("claim %s: %w", name, err)
	}
	if lower.Namespace != lowerNamespace {
		return permanent("claim %s has lower claim %s, but its namespace is now mapped to %s: restore the mapping", name, lower, lowerNamespace)
	}
	use.ClaimName = lower.Name
	volume.VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &use}
	return nil
}

// prepareClaim returns the name of the lower claim.
func (s *Syncer) prepareClaim(ctx context.Context, claim *pvc) (cache.ObjectName, error) {
	look := s.newPass(volumeNameOf(claim))
	look.peeking = true
	w := look.gather()
	if !w.usableBy(claim) {
		if !s.options.ServeNamespace(claim.Namespace) {
			return cache.ObjectName{}, permanent("%q does not serve its namespace", s.options.Owner)
		}
		var d decision
		var err error
		w, d, err = s.reconcile(ctx, look.name, func(tr *track) {
			tr.claim, tr.forPod = idOf(claim).name(), true
			tr.sawUnbound = tr.sawUnbound || claim.Spec.VolumeName == ""
		})
		switch {
		case w != nil && w.usableBy(claim):
		case err != nil:
			return cache.ObjectName{}, err
		default:
			return cache.ObjectName{}, w.whyNotUsable(claim, d)
		}
	}
	return idOf(w.lower.pvc).name(), nil
}

// usableBy reports whether the lower claim is the one that will hold this claim's data. Until the upper volume records
// it, it could still be withdrawn.
func (w *world) usableBy(claim *pvc) bool {
	if w.damage != nil || w.lower == nil || terminating(w.lower) || w.volume == nil || !w.inUse() ||
		idOf(w.claim) != idOf(claim) || w.lower.record.UpperClaim.name() != idOf(claim).name() {
		return false
	}
	switch {
	case w.projecting():
		return w.diskBound() && w.diskRecord != nil && !w.projectionOutdated() &&
			(!singleNode(w.claim) || w.claim.Annotations[annProjectedTo] == w.Owner)
	case w.record == nil || terminating(w.volume) && w.claim.Spec.VolumeName == "":
		return false
	case w.name != provisionedName(idOf(claim)) && claim.Annotations[volumehelper.AnnBindCompleted] == "":
		return false // The volume has had another claim, and may yet go to another.
	case w.record.LowerVolume.Name == "":
		return w.record.LowerClaim == idOf(w.lower.pvc) && !w.record.Unprovisioned && w.lower.Status.Phase != corev1.ClaimLost
	}
	return w.diskBound() && !w.diskReplaced()
}

func (w *world) whyNotUsable(claim *pvc, d decision) error {
	holder := claim.Annotations[annProjectedTo]
	switch {
	case terminating(claim):
		return errors.New("it is being deleted")
	case w.damage != nil:
		return w.damage
	case d.state == stateLost && w.inUse():
		return permanent("its disk is lost: %s", w.volume.Annotations[annLost])
	case w.volume != nil && w.record == nil && idOf(claim).is(w.volume.Spec.ClaimRef):
		if err := w.unprojectable(w.volume); err != nil {
			return permanent("%v", err)
		}
		if singleNode(claim) && holder != "" && holder != w.Owner {
			return permanent("it is for one node, and is projected into the lower cluster of %q: once no pod there uses it, set its annotation %s to %q",
				holder, annProjectedTo, w.Owner)
		}
	case claim.Spec.VolumeName == "" && volumehelper.PersistentVolumeClaimHasClass(claim) && !w.serves(claim) && w.lower == nil && w.Projection == nil:
		return permanent("%q does not serve its class %q", w.Owner, volumehelper.GetPersistentVolumeClaimClass(claim))
	case w.volume == nil && w.placement == placedElsewhere:
		return fmt.Errorf("it is being provisioned for node %s", selectedNode(claim))
	}
	if d.notice.message != "" {
		return errors.New(d.notice.message)
	}
	return errors.New("it has no lower claim that a pod can use yet")
}
