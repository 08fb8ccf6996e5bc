package move

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// checkTarget sees what can be seen before a disk is asked for, and chooses the virtual node.
func (r *run) checkTarget(ctx context.Context, claim *pvc) error {
	serves, err := r.runningTarget(ctx)
	class := volumehelper.GetPersistentVolumeClaimClass(claim)
	lowerClass, mapped := serves.Classes[class]
	switch {
	case err != nil:
		return err
	case !mapped:
		return fmt.Errorf("%q does not serve class %q of claim %s: add it to that syncer's classes", r.To, class, r.name)
	}
	upperClass := &storagev1.StorageClass{}
	if class != "" {
		if upperClass, err = r.upper.StorageV1().StorageClasses().Get(ctx, class, metav1.GetOptions{}); err != nil {
			return err
		}
	}
	if r.Node, err = r.chooseNode(ctx, serves, upperClass); err != nil {
		return err
	}
	if err := r.checkAdmission(ctx, claim); err != nil {
		return err
	}
	staging := r.newStaging(claim)
	volumes, err := r.upper.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if err := r.checkStaging(ctx, staging, upperClass, volumes.Items); err != nil {
		return err
	}
	if err := r.connect(ctx, r.target); err != nil {
		return err
	}
	namespace := r.likelyNamespace(volumes.Items)
	if err := r.checkLowerRights(ctx, r.target, namespace); err != nil {
		return err
	}
	if err := r.checkRoom(ctx, staging, lowerClass); err != nil {
		return err
	}
	if err := r.checkLowerName(ctx, namespace); err != nil {
		return err
	}
	return ignoreNotFound(r.checkPod(ctx, r.target, namespace, writable)) // The syncer makes a namespace that is missing.
}

// runningTarget returns what the target's syncer serves, and fails unless that runs.
func (r *run) runningTarget(ctx context.Context) (record.Serves, error) {
	serves, runs, err := r.syncerOf(ctx, r.To)
	if err == nil && !runs {
		err = fmt.Errorf("the syncer of %q has stopped, or has not renewed its Lease in the last minute: start it", r.To)
	}
	return serves, err
}

// syncerOf reads what a syncer says of itself in its upper Lease.
func (r *run) syncerOf(ctx context.Context, owner string) (serves record.Serves, runs bool, err error) {
	name, err := r.syncerLeaseName(ctx, "upper", owner)
	if err != nil {
		return serves, false, err
	}
	switch lease, err := orNil(r.upper.CoordinationV1().Leases(metav1.NamespacePublic).Get(ctx, name, metav1.GetOptions{})); {
	case err != nil:
		return serves, false, err
	case lease == nil:
		return serves, false, fmt.Errorf("no syncer with the owner %q has run for this cluster: check the name", owner)
	case json.Unmarshal([]byte(lease.Annotations[record.AnnServes]), &serves) != nil:
		return serves, false, fmt.Errorf("the syncer of %q is of a release that does not know moves: upgrade it", owner)
	default:
		renewed := ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{})
		return serves, lease.Spec.HolderIdentity != nil && time.Since(renewed.Time) < time.Minute, nil
	}
}

// chooseNode returns a virtual node of the target that the class allows.
func (r *run) chooseNode(ctx context.Context, serves record.Serves, class *storagev1.StorageClass) (string, error) {
	nodes, err := r.upper.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: labels.Set(serves.NodeSelector).String()})
	if err != nil {
		return "", err
	}
	for _, node := range nodes.Items {
		allows := func(term corev1.TopologySelectorTerm) bool {
			return !slices.ContainsFunc(term.MatchLabelExpressions, func(label corev1.TopologySelectorLabelRequirement) bool {
				return !slices.Contains(label.Values, node.Labels[label.Key])
			})
		}
		virtual := len(serves.NodeSelector) > 0 || slices.Contains(serves.Nodes, node.Name)
		if virtual && (len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, allows)) {
			return node.Name, nil
		}
	}
	return "", fmt.Errorf("%q has no virtual node that class %q allows: see the class's allowedTopologies", r.To, class.Name)
}

// checkAdmission sees that the upper cluster would let us create the staging claim, and one like the user's.
func (r *run) checkAdmission(ctx context.Context, claim *pvc) error {
	for _, wanted := range []*pvc{r.newStaging(claim), manifestOf(claim)} {
		wanted.Name = r.stagingName()
		if _, err := r.claims().Create(ctx, wanted, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
			return fmt.Errorf("a move needs a second claim like %s for a while: %w", r.name, err)
		}
	}
	return nil
}

// checkStaging sees that the upper binder would give each claim the volume that we mean.
func (r *run) checkStaging(ctx context.Context, staging *pvc, class *storagev1.StorageClass, volumes []pv) error {
	for _, volume := range volumes {
		if r.reservedForUs(&volume) {
			return fmt.Errorf("volume %s is reserved for claim %s, and could take the place of its new disk: reserve it for another",
				volume.Name, r.name)
		}
	}
	waits := ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	if free := freeVolumeFor(staging, volumes); free != nil && !waits {
		return fmt.Errorf("the free volume %s would take the place of a new disk: reserve it for the claim that it is meant for", free.Name)
	}
	return r.checkStatefulSets(ctx, &pv{Spec: corev1.PersistentVolumeSpec{
		Capacity: staging.Spec.Resources.Requests, AccessModes: staging.Spec.AccessModes,
		VolumeMode: staging.Spec.VolumeMode, VolumeAttributesClassName: staging.Spec.VolumeAttributesClassName,
	}})
}

func freeVolumeFor(claim *pvc, volumes []pv) *pv {
	var candidates []*pv
	for i := range volumes {
		if volumehelper.CheckAccessModes(claim, &volumes[i]) {
			candidates = append(candidates, &volumes[i])
		}
	}
	free, _ := volumehelper.FindMatchingVolume(claim, candidates, nil, nil, false, true) // An API server has checked the selector.
	return free
}

// likelyNamespace is where the target has put other claims of this namespace. Only its syncer knows for sure.
func (r *run) likelyNamespace(volumes []pv) string {
	for _, volume := range volumes {
		stored, ref := r.records.OwnUpperVolume(&volume, r.To), volume.Spec.ClaimRef
		if stored != nil && ref != nil && ref.Namespace == r.name.Namespace && volume.Status.Phase == corev1.VolumeBound {
			return stored.LowerClaim.Namespace
		}
	}
	return r.name.Namespace
}

// checkLowerName sees that the lower claim which the target makes after the switch can have its name.
func (r *run) checkLowerName(ctx context.Context, namespace string) error {
	name := record.LowerClaimName(r.To, r.Claim, namespace)
	occupant, err := r.target.claim(ctx, name)
	if occupant != nil && occupant.UID != r.OldLower.UID && !record.Terminating(occupant) {
		return fmt.Errorf("%s already has a claim %s, and the moved one needs that name: remove it, once its data is safe", r.target, name)
	}
	return err
}

// checkRoom asks what the scheduler would: for a free volume that fits, or else for capacity, if the driver publishes any.
func (r *run) checkRoom(ctx context.Context, staging *pvc, className string) error {
	storage, size := r.target.client.StorageV1(), *staging.Spec.Resources.Requests.Storage()
	var class *storagev1.StorageClass
	volumes, err := r.target.client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err == nil && className != "" {
		class, err = orNil(storage.StorageClasses().Get(ctx, className, metav1.GetOptions{}))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.target, err)
	}
	lower := staging.DeepCopy()
	lower.Spec.StorageClassName, lower.Spec.VolumeAttributesClassName = &className, nil
	switch {
	case freeVolumeFor(lower, volumes.Items) != nil:
		return nil
	case class == nil && className != "":
		return fmt.Errorf("%s has no class %q: create it, or correct that syncer's classes", r.target, className)
	case class == nil || class.Provisioner == volumehelper.NotSupportedProvisioner || lower.Spec.Selector != nil:
		return fmt.Errorf("%s has no free volume of class %q with %s and the access modes %v: create one",
			r.target, className, &size, lower.Spec.AccessModes)
	}
	capacities, err := storage.CSIStorageCapacities("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("%s: %w", r.target, err)
	}
	var rooms []resource.Quantity
	for _, c := range capacities.Items {
		if c.StorageClassName == className && (c.MaximumVolumeSize != nil || c.Capacity != nil) {
			rooms = append(rooms, *cmp.Or(c.MaximumVolumeSize, c.Capacity))
		}
	}
	if len(rooms) > 0 {
		if most := slices.MaxFunc(rooms, func(a, b resource.Quantity) int { return a.Cmp(b) }); most.Cmp(size) < 0 {
			return fmt.Errorf("%s has room for %s in class %q, and claim %s needs %s", r.target, &most, className, r.name, &size)
		}
	}
	return nil
}
