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
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// ErrPermanent is wrapped by an error of PreparePod that trying again will not cure, as when a claim lives in another
// cluster. All its other errors are transient.
var ErrPermanent = errors.New("the pod cannot run in this lower cluster")

func permanent(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrPermanent, fmt.Sprintf(format, args...))
}

// PreparePod does the work of syncer.Syncer.PreparePod. Run must be serving.
func (c *Controller) PreparePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	lower := pod.DeepCopy()
	lower.Namespace = c.MapNamespace(pod.Namespace)
	if reasons := validation.IsDNS1123Label(lower.Namespace); len(reasons) > 0 {
		return nil, permanent("its namespace is mapped to %q, which is invalid: %s", lower.Namespace, strings.Join(reasons, ", "))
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
	if !c.DisableNamespaceCreation && c.ServeNamespace(pod.Namespace) {
		if err := c.lower.EnsureNamespace(ctx, lower.Namespace, c.Owner); err != nil {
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
			return permanent("the upper informers watch only namespace %s", c.upper.Namespace)
		}
		return fmt.Errorf("claim %s does not exist yet", name)
	}
	if volume.Ephemeral != nil {
		// The error is transient: the claim may be an earlier pod's, which the garbage collector is about to delete.
		if err := ephemeral.VolumeIsForPod(pod, claim); err != nil {
			return err
		}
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
		return permanent("claim %s has lower claim %s, but its namespace is now mapped to %s: restore the mapping", name, lower, lowerNamespace)
	}
	use.ClaimName = lower.Name
	volume.VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &use}
	return nil
}

// prepareClaim returns the name of the lower claim.
func (c *Controller) prepareClaim(ctx context.Context, claim *pvc) (cache.ObjectName, error) {
	look := c.newPass(record.VolumeNameOf(claim))
	look.peeking = true
	w := look.gather()
	if !c.usableBy(w, claim) {
		if !c.ServeNamespace(claim.Namespace) {
			return cache.ObjectName{}, permanent("%q does not serve its namespace", c.Owner)
		}
		var d plan.Decision
		err := c.queue.Do(ctx, look.name, func(ctx context.Context, name string) (_ time.Duration, err error) {
			p := c.newPass(name)
			if p.forPod = new(record.IDOf(claim)); name == record.ProvisionedName(*p.forPod) {
				c.tracker.update(name, func(tr *track) { tr.claim = p.forPod.ObjectName() })
			}
			w, d, err = p.reconcile(ctx)
			return d.Recheck, err
		})
		switch {
		case c.usableBy(w, claim):
		case err != nil:
			return cache.ObjectName{}, err
		default:
			return cache.ObjectName{}, c.whyNotUsable(w, claim, d)
		}
	}
	if w.Lower.Spec.VolumeName == "" && !w.ForPod {
		c.tracker.enqueue(w.Name, false, func(tr *track) { tr.ForPod = true }) // From now on, its disk is overdue.
	}
	return w.Lower.ID().ObjectName(), nil
}

// usableBy reports whether the lower claim is the one that will hold this claim's data. Until the upper volume records
// it, it could still be withdrawn.
func (c *Controller) usableBy(w *plan.World, claim *pvc) bool {
	if w.Damage != nil || w.Lower == nil || record.Terminating(w.Lower) || w.Volume == nil || !w.InUse() ||
		record.IDOf(w.Claim) != record.IDOf(claim) || w.Lower.Record.UpperClaim.ObjectName() != record.IDOf(claim).ObjectName() {
		return false
	}
	switch {
	case c.Projector.Covers(w):
		return c.Projector.Usable(w)
	case w.Record == nil || record.Terminating(w.Volume) && w.Claim.Spec.VolumeName == "":
		return false
	case w.WouldInherit():
		return false // The lower claim is about to be made again.
	case !w.Holds() && (!w.Lower.Record.Old() || !w.Listed()):
		return false // A pod may write only to a disk that is on record as needed.
	case w.Name != record.ProvisionedName(record.IDOf(claim)) && claim.Annotations[volumehelper.AnnBindCompleted] == "":
		return false // The volume has had another claim, and may yet go to another.
	case w.Record.LowerVolume.Name == "":
		return w.ReadyForFirstPod()
	}
	return w.DiskBound() && !w.DiskReplaced()
}

func (c *Controller) whyNotUsable(w *plan.World, claim *pvc, d plan.Decision) error {
	switch {
	case record.Terminating(claim):
		return errors.New("it is being deleted")
	case w.Damage != nil:
		return w.Damage
	case w.Claim != nil && record.IDOf(w.Claim) != record.IDOf(claim):
		return fmt.Errorf("volume %s is another claim's", w.Name)
	case d.State == plan.Lost && w.Volume == nil:
		return permanent("its disk is lost: %s", d.Notice.Message)
	case d.State == plan.Lost && w.InUse():
		return permanent("its disk is lost: %s", cmp.Or(w.Volume.Annotations[record.AnnLost], d.Notice.Message))
	case w.Volume != nil && w.Record == nil && record.IDOf(claim).Is(w.Volume.Spec.ClaimRef):
		if err := c.Projector.Obstacle(w); err != nil {
			return permanent("%v", err)
		}
	case claim.Spec.VolumeName == "" && volumehelper.PersistentVolumeClaimHasClass(claim) && !w.Serves(claim) && w.Lower == nil && !c.Projects:
		return permanent("%q does not serve its class %q", w.Owner, volumehelper.GetPersistentVolumeClaimClass(claim))
	case w.Volume == nil && w.Placement == plan.PlacedElsewhere && plan.SelectedNode(claim) != "":
		return fmt.Errorf("it is being provisioned for node %s", plan.SelectedNode(claim))
	}
	if d.Notice.Message != "" {
		return errors.New(d.Notice.Message)
	}
	return errors.New("it has no lower claim that a pod can use yet")
}
