package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// PreparePod does the work of syncer.Syncer.PreparePod. Run must be serving.
func (c *Controller) PreparePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	lower := pod.DeepCopy()
	lower.Namespace = c.MapNamespace(pod.Namespace)
	if reasons := validation.IsDNS1123Label(lower.Namespace); len(reasons) > 0 {
		return nil, plan.Permanent("its namespace is mapped to %q, which is invalid: %s", lower.Namespace, strings.Join(reasons, ", "))
	}
	if c.Nodes.Has(pod.Spec.NodeName) {
		lower.Spec.NodeName = ""
	}
	// Every claim is tried, so that one which is late does not hold up the others, or hide one that will never do.
	var errs []error
	for i := range lower.Spec.Volumes {
		if err := c.prepareVolume(ctx, pod, lower.Namespace, &lower.Spec.Volumes[i]); err != nil {
			errs = append(errs, fmt.Errorf("volume %s: %w", lower.Spec.Volumes[i].Name, err))
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	if err := c.followEarlierPods(ctx, pod, lower); err != nil {
		return nil, err
	}
	if !c.DisableNamespaceCreation && c.ServeNamespace(pod.Namespace) {
		if err := c.lower.Namespaces.Ensure(ctx, record.NewNamespace(lower.Namespace, c.Owner)); err != nil {
			return nil, fmt.Errorf("%s: %w", plan.CreateNamespace, err)
		}
	}
	return lower, nil
}

func (c *Controller) prepareVolume(ctx context.Context, pod *corev1.Pod, lowerNamespace string, volume *corev1.Volume) error {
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
	// The informer may show an earlier claim of this name, or not show that the binder has chosen another volume than ours.
	claim, err := c.upper.Claims.Read(ctx, name)
	if err != nil {
		return err
	}
	if claim == nil {
		if c.upper.Namespace != "" && c.upper.Namespace != pod.Namespace {
			return plan.Permanent("the upper informers watch only namespace %s", c.upper.Namespace)
		}
		return fmt.Errorf("claim %s does not exist yet", name)
	}
	if volume.Ephemeral != nil {
		// The error is transient: the claim may be an earlier pod's, which the garbage collector is about to delete.
		if err := ephemeral.VolumeIsForPod(pod, claim); err != nil {
			return err
		}
	}
	if to := claim.Annotations[record.AnnMoving]; to != "" {
		return fmt.Errorf("claim %s is being moved to %q: wait, or finish or abort that with kubectl tandem move", name, to)
	}
	lower, err := c.prepareClaim(ctx, claim)
	if err != nil {
		return fmt.Errorf("claim %s: %w", name, err)
	}
	// client-go's fake binds nothing. Unlike any real server, it gives its objects no versions.
	if claim.Status.Phase != corev1.ClaimBound && claim.ResourceVersion != "" {
		return fmt.Errorf("claim %s is not Bound yet", name)
	}
	if lower.Namespace != lowerNamespace {
		return plan.Permanent(
			"claim %s has lower claim %s, but its namespace is now mapped to %s: restore the mapping", name, lower, lowerNamespace)
	}
	use.ClaimName = lower.Name
	volume.VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &use}
	return nil
}

// prepareClaim returns the name of the lower claim.
func (c *Controller) prepareClaim(ctx context.Context, claim *pvc) (cache.ObjectName, error) {
	p := &pass{Controller: c, name: record.VolumeNameOf(claim), forPod: claim}
	if p.w = c.world(c.look(), p.name, cache.ObjectName{}); !p.w.UsableBy(claim) {
		if !c.ServeNamespace(claim.Namespace) {
			return cache.ObjectName{}, plan.Permanent("%q does not serve its namespace", c.Owner)
		}
		var d plan.Decision
		err := c.queue.Do(ctx, p.name, func(ctx context.Context, _ string) (_ time.Duration, err error) {
			d, err = p.reconcile(ctx)
			return d.Recheck, err
		})
		if !p.w.UsableBy(claim) {
			return cache.ObjectName{}, cmp.Or(err, p.w.WhyNotUsableBy(claim, d))
		}
	}
	if p.w.Lower.Spec.VolumeName == "" && !p.w.ForPod {
		c.tracks.Enqueue(p.name, false, func(tr *track) { tr.ForPod = true }) // From now on, its disk is overdue.
	}
	return p.w.Lower.ID().ObjectName(), nil
}
