package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// RetireOptions configure Syncer.Retire.
type RetireOptions struct {
	// DryRun lists what would be let go. It writes nothing, and leaves Run running.
	DryRun bool
}

// Retire lets go of the lower cluster and keeps every disk. It stops Run, sets the upper volumes and the lower volumes
// to Retain, and takes our finalizer and marks off everything. It deletes nothing. Stop other replicas first.
//
// If the lower cluster is unreachable or wrong, the upper volumes are still let go, and the error says so. Retire reads both
// clusters live and can be repeated. The results are valid beside an error.
func (s *Syncer) Retire(ctx context.Context, options RetireOptions) ([]PairResult, error) {
	if !options.DryRun {
		if err := s.stopRun(ctx); err != nil {
			return nil, fmt.Errorf("syncer: stop before retiring: %w", err)
		}
	}
	upper, err := s.survey(ctx, s.upper)
	if err != nil {
		return nil, fmt.Errorf("syncer: list the upper cluster: %w", err)
	}
	var t tally
	unlessDry := func(write func() error) error {
		if options.DryRun {
			return nil
		}
		return write()
	}
	listed, lowerClusters := map[cache.ObjectName]bool{}, sets.New[types.UID]()
	for _, volume := range sortedValues(upper.volumes) {
		record, _ := readRecord[volumeRecord](volume) // Letting go needs no record.
		ours := ownerOf(volume) == s.options.Owner
		if record != nil && (ours || volume.Annotations[annRetiredBy] == s.options.Owner) {
			lowerClusters.Insert(record.LowerCluster)
		}
		if !ours {
			continue
		}
		result := PairResult{UpperVolume: volume.Name}
		if record != nil {
			result.LowerClaim, listed[record.LowerClaim.name()] = record.LowerClaim.name(), true
		}
		t.add(result, unlessDry(func() error { return applyPatch(ctx, s.upperVolumes, volume, s.retiredVolume(volume, record)) }))
	}
	for _, claim := range sortedValues(upper.claims) {
		if claim.Annotations[annProjectedTo] == s.options.Owner && !options.DryRun {
			unlock := patchClaim(lockClaim, claim, func(c *pvc) { delete(c.Annotations, annProjectedTo) })
			t.fail(applyPatch(ctx, s.upperClaims, claim, unlock))
		}
	}
	if len(t.errs) > 0 {
		return t.done("retirement") // An upper volume that is still ours would take its unmarked lower claim for lost.
	}

	lower, err := s.survey(ctx, s.lower)
	switch {
	case err != nil:
		t.fail(fmt.Errorf("the upper volumes are let go, but the lower cluster cannot be listed: %w", err))
	case lowerClusters.Len() > 0 && !lowerClusters.HasAny(lower.id, ""):
		t.fail(errors.New("the upper volumes are let go, but this is not the lower cluster that made them, so their disks are as they were"))
	case lowerClusters.Len() == 0 && s.servesAnotherUpperCluster(lower, upper.id):
		t.fail(errors.New("the lower claims were made for another upper cluster, and are left as they are: check that this is the right one"))
	}
	if len(t.errs) > 0 {
		return t.done("retirement")
	}
	for _, claim := range sortedValues(lower.claims) {
		if ownerOf(claim) != s.options.Owner {
			continue
		}
		err := unlessDry(func() error { return s.retireLowerClaim(ctx, claim, lower) })
		if name := cache.MetaObjectToName(claim); !listed[name] || err != nil {
			t.add(PairResult{UpperVolume: claim.Annotations[annUpperVolume], LowerClaim: name}, err)
		}
	}
	for _, disk := range sortedValues(lower.volumes) {
		if ownerOf(disk) == s.options.Owner && !options.DryRun {
			t.fail(applyPatch(ctx, s.lowerVolumes, disk, patchVolume(restoreDisk, disk, func(v *pv) { unmark(&v.ObjectMeta) })))
		}
	}
	return t.done("retirement")
}

func (s *Syncer) servesAnotherUpperCluster(lower inventory, upper types.UID) bool {
	for _, claim := range lower.claims {
		if ours, _ := s.ours(claim); ours != nil && otherCluster(ours.record.UpperCluster, upper) {
			return true
		}
	}
	return false
}

// stopRun ends Run and waits for it, or makes sure that it never starts.
func (s *Syncer) stopRun(ctx context.Context) error {
	done, cancel := context.WithCancel(ctx)
	cancel()
	if err := s.Run(done); !errors.Is(err, errAlreadyRun) {
		return err
	}
	s.stop()
	select {
	case <-s.stopped:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// retiredVolume keeps the record, which tells a person where the disk is.
func (s *Syncer) retiredVolume(volume *pv, record *volumeRecord) decision {
	return patchVolume(updateVolume, volume, func(v *pv) {
		v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		v.Finalizers = slices.DeleteFunc(v.Finalizers, func(name string) bool { return name == volumeFinalizer })
		delete(v.Labels, labelOwner)
		metav1.SetMetaDataAnnotation(&v.ObjectMeta, annRetiredBy, s.options.Owner)
		if record != nil && record.FormerProvisioner != "" {
			v.Annotations[volumehelper.AnnDynamicallyProvisioned] = record.FormerProvisioner
		}
	})
}

// retireLowerClaim makes the disk safe first: without its marks, a repeated call would not find the claim again.
func (s *Syncer) retireLowerClaim(ctx context.Context, claim *pvc, lower inventory) error {
	name := clusterScoped(claim.Spec.VolumeName)
	if disk := lower.volumes[name]; disk != nil && idOf(claim).is(disk.Spec.ClaimRef) {
		delete(lower.volumes, name)
		if err := applyPatch(ctx, s.lowerVolumes, disk, patchVolume(retainDisk, disk, func(v *pv) {
			v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			unmark(&v.ObjectMeta)
		})); err != nil {
			return err
		}
	}
	return applyPatch(ctx, s.lowerClaims, claim, patchClaim(sendMetadata, claim, func(c *pvc) { unmark(&c.ObjectMeta) }))
}
