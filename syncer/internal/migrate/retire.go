package migrate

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

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Retire does the work of syncer.Syncer.Retire, once the controller has stopped.
func (p *Pair) Retire(ctx context.Context, dryRun bool) ([]Result, error) {
	upper, err := p.Upper.Survey(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the upper cluster: %w", err)
	}
	var t tally
	unlessDry := func(write func() error) error {
		if dryRun {
			return nil
		}
		return write()
	}
	listed, lowerClusters := map[cache.ObjectName]bool{}, sets.New[types.UID]()
	for _, volume := range sortedValues(upper.Volumes) {
		stored, _ := p.Records.UpperVolume(volume) // Letting go needs no record.
		ours := record.OwnerOf(volume) == p.Owner
		if stored != nil && (ours || volume.Annotations[record.AnnRetiredBy] == p.Owner) {
			lowerClusters.Insert(stored.LowerCluster)
		}
		if !ours {
			continue
		}
		result := Result{UpperVolume: volume.Name}
		if stored != nil {
			result.LowerClaim, listed[stored.LowerClaim.ObjectName()] = stored.LowerClaim.ObjectName(), true
		}
		t.add(result, unlessDry(func() error { return edit(ctx, p.Upper.Volumes, volume, p.retiredVolume(stored)) }))
	}
	for _, claim := range sortedValues(upper.Claims) {
		if claim.Annotations[record.AnnProjectedTo] == p.Owner && !dryRun {
			unlock := func(c *pvc) { delete(c.Annotations, record.AnnProjectedTo) }
			t.fail(edit(ctx, p.Upper.Claims, claim, unlock))
		}
	}
	if len(t.errs) > 0 {
		return t.done("retirement") // An upper volume that is still ours would take its unmarked lower claim for lost.
	}

	lower, err := p.Lower.Survey(ctx)
	switch {
	case err != nil:
		t.fail(fmt.Errorf("the upper volumes are let go, but the lower cluster cannot be listed: %w", err))
	case lowerClusters.Len() > 0 && !lowerClusters.HasAny(lower.ID, ""):
		t.fail(errors.New("the upper volumes are let go, but this is not the lower cluster that made them, so their disks are as they were"))
	case lowerClusters.Len() == 0 && p.servesAnotherUpperCluster(lower, upper.ID):
		t.fail(errors.New("the lower claims were made for another upper cluster, and are left as they are: check that this is the right one"))
	}
	if len(t.errs) > 0 {
		return t.done("retirement")
	}
	for _, claim := range sortedValues(lower.Claims) {
		if record.OwnerOf(claim) != p.Owner {
			continue
		}
		err := unlessDry(func() error { return p.retireLowerClaim(ctx, claim, lower) })
		if name := cache.MetaObjectToName(claim); !listed[name] || err != nil {
			t.add(Result{UpperVolume: claim.Annotations[record.AnnUpperVolume], LowerClaim: name}, err)
		}
	}
	for _, disk := range sortedValues(lower.Volumes) {
		if record.OwnerOf(disk) == p.Owner && !dryRun {
			t.fail(edit(ctx, p.Lower.Volumes, disk, func(v *pv) { record.Unmark(&v.ObjectMeta) }))
		}
	}
	return t.done("retirement")
}

func (p *Pair) servesAnotherUpperCluster(lower cluster.Inventory, upper types.UID) bool {
	for _, claim := range lower.Claims {
		if ours, _ := p.Records.LowerClaim(claim); record.OwnerOf(claim) == p.Owner && ours != nil && record.OtherCluster(ours.UpperCluster, upper) {
			return true
		}
	}
	return false
}

// retiredVolume keeps the record, which tells a person where the disk is.
func (p *Pair) retiredVolume(stored *record.UpperVolume) func(*pv) {
	return func(v *pv) {
		v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		v.Finalizers = slices.DeleteFunc(v.Finalizers, func(name string) bool { return name == record.VolumeFinalizer })
		delete(v.Labels, record.LabelOwner)
		metav1.SetMetaDataAnnotation(&v.ObjectMeta, record.AnnRetiredBy, p.Owner)
		if stored != nil && stored.FormerProvisioner != "" {
			v.Annotations[volumehelper.AnnDynamicallyProvisioned] = stored.FormerProvisioner
		}
	}
}

// retireLowerClaim makes the disk safe first: without its marks, a repeated call would not find the claim again.
func (p *Pair) retireLowerClaim(ctx context.Context, claim *pvc, lower cluster.Inventory) error {
	name := cluster.Named(claim.Spec.VolumeName)
	if disk := lower.Volumes[name]; disk != nil && record.IDOf(claim).Is(disk.Spec.ClaimRef) {
		delete(lower.Volumes, name)
		if err := edit(ctx, p.Lower.Volumes, disk, func(v *pv) {
			v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			record.Unmark(&v.ObjectMeta)
		}); err != nil {
			return err
		}
	}
	return edit(ctx, p.Lower.Claims, claim, func(c *pvc) { record.Unmark(&c.ObjectMeta) })
}
