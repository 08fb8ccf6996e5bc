package migrate

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// DropResult is syncer.DropResult.
type DropResult struct {
	UpperCluster types.UID
	UpperVolume  string
	LowerClaim   cache.ObjectName
	LowerVolume  string
	Destroyable  bool
	Destroys     bool
	Doubt        string
	Skipped      string
	Err          error
}

// DropHolder does the work of syncer.Syncer.DropHolder.
func (p *Pair) DropHolder(ctx context.Context, gone types.UID, destroy []string) ([]DropResult, error) {
	answering, err := p.answeringUpper(ctx)
	if err != nil {
		return nil, fmt.Errorf("nothing is dropped: %w", err)
	}
	if gone != "" && gone == answering {
		return nil, fmt.Errorf(
			"nothing is dropped: upper cluster %s answers, so it is not gone: delete its claims there, or retire the lower cluster", gone)
	}
	lower, err := p.Lower.Survey(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the lower cluster: %w", err)
	}
	d := dropping{call: call{Pair: p, dryRun: gone == "", lower: lower}, gone: gone}
	if answering != "" {
		if d.upper, err = p.Upper.Survey(ctx); err != nil {
			return nil, fmt.Errorf("nothing is dropped: list what has been restored into upper cluster %s: %w", answering, err)
		}
	}
	d.succession, d.sources, d.destroy = p.successionOf(d.upper, lower), p.sourcesIn(d.upper), destroy
	if len(destroy) > 0 {
		if err := d.checkDestruction(ctx); err != nil {
			return nil, fmt.Errorf("nothing is dropped or destroyed: %w", err)
		}
	}
	d.run(ctx)
	return d.dropped, d.incomplete("dropping the holder")
}

// dropping is one call of DropHolder. The upper inventory is empty unless that cluster answers.
type dropping struct {
	call
	// gone is empty in a listing of all holders.
	gone       types.UID
	destroy    []string
	succession succession
	sources    sets.Set[string]
	dropped    []DropResult
}

// checkDestruction makes a dry run, on a copy.
func (d dropping) checkDestruction(ctx context.Context) error {
	if doubt := d.succession.doubt(d.gone); doubt != "" {
		return fmt.Errorf("cluster %s may still be in use, since %s", d.gone, doubt)
	}
	d.dryRun = true
	d.run(ctx)
	for _, name := range d.destroy {
		destroyable := func(r DropResult) bool { return r.UpperCluster == d.gone && r.LowerVolume == name && r.Destroyable }
		if !slices.ContainsFunc(d.dropped, destroyable) {
			return fmt.Errorf("lower volume %q is not among the disks of cluster %q that can be destroyed: list them again", name, d.gone)
		}
	}
	return nil
}

func (d *dropping) run(ctx context.Context) {
	for _, claim := range record.Sorted(d.lower.Claims) {
		if stored := d.claimRecord(claim); stored != nil {
			for _, id := range d.among(stored.Holders.Clusters()) {
				d.note(d.dropClaim(ctx, claim, stored, id))
			}
		}
	}
	for _, disk := range record.Sorted(d.lower.Volumes) {
		if stored := d.Records.OwnDisk(disk, d.Owner); stored != nil && d.claimRecord(d.lower.ClaimOf(disk)) == nil {
			holders := stored.Holders.Clusters()
			if len(holders) == 0 && disk.Status.Phase == corev1.VolumeReleased && stored.LowerClaim.Is(disk.Spec.ClaimRef) {
				holders = append(holders, stored.Dropped)
			}
			for _, id := range d.among(holders) {
				r := DropResult{UpperCluster: id, UpperVolume: stored.UpperVolume, LowerVolume: disk.Name}
				r.Destroyable = len(stored.Holders) == 0 && d.upper.Volumes[cluster.Named(stored.UpperVolume)] == nil
				r.Err = d.dropFromDisk(ctx, disk, id, func(v *pv, _ *record.Disk) { d.destroyIfAsked(v) })
				d.note(r)
			}
		}
	}
}

func (d *dropping) destroyIfAsked(disk *pv) {
	if slices.Contains(d.destroy, disk.Name) {
		disk.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	}
}

func (d *dropping) note(r DropResult) {
	r.Doubt, r.Destroys = d.succession.doubt(r.UpperCluster), slices.Contains(d.destroy, r.LowerVolume)
	d.dropped = append(d.dropped, r)
	d.fail(r.Err)
}

// among returns those of the holders' clusters that the call is about.
func (d *dropping) among(holders []types.UID) []types.UID {
	return slices.DeleteFunc(holders, func(id types.UID) bool {
		return id == "" || id == d.upper.ID || d.gone != "" && id != d.gone
	})
}

// others compares IDs exactly: a holder that stands for any cluster stays.
func others(holders record.Holders, id types.UID) record.Holders {
	return slices.DeleteFunc(slices.Clone(holders), func(h record.Holder) bool { return h.Cluster == id })
}

func (d *dropping) dropClaim(ctx context.Context, claim *pvc, stored *record.LowerClaim, id types.UID) DropResult {
	r := DropResult{UpperCluster: id, UpperVolume: claim.Annotations[record.AnnUpperVolume], LowerClaim: cache.MetaObjectToName(claim),
		LowerVolume: claim.Spec.VolumeName}
	disk, left := d.lower.VolumeOf(claim), others(stored.Holders, id)
	successor := d.succession.later.Has(id)
	switch {
	case len(left) > 0:
		// If this upper cluster is the one that is left, its own volume goes on deciding. A holder that was in use after
		// all is put back by its syncer.
		_, stays := left.In(d.upper.ID)
		r.Err = d.dropFromDisk(ctx, disk, id, func(v *pv, _ *record.Disk) {
			if successor && !stays {
				v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			}
		})
		if r.Err == nil {
			r.Err = edit(ctx, d.dryRun, d.Lower.Claims, claim, func(c *pvc) {
				rest := *stored
				rest.Holders = left
				rest.Mark(&c.ObjectMeta, d.Owner)
			})
		}
	case stored.UID != "" && stored.UID != claim.UID, claim.Annotations[record.AnnOffer] != "":
		r.Skipped = "it has been restored or offered, so somebody still wants it"
	case d.awaited(claim, stored):
		r.Skipped = fmt.Sprintf("the upper cluster has its volume, or a claim %s that waits for it: let the syncer serve that, "+
			"or delete it, and repeat the call", stored.UpperClaim.ObjectName())
	case d.sources.Has(r.UpperVolume), d.outlastedByClone(claim, id):
		r.Skipped = "another holder's clone has yet to be filled from it"
	case claim.Spec.VolumeName != "" && disk == nil && claim.Status.Phase != corev1.ClaimLost:
		r.Skipped = "it is being bound: repeat the call"
	case disk != nil && record.Terminating(disk):
		r.Skipped = "its lower volume is being deleted, and would go with it: set that to Retain and save its manifest, " +
			"then delete the claim and remove its finalizer " + record.ClaimFinalizer
	default:
		marks := d.Records.OwnDisk(disk, d.Owner)
		retained := disk != nil && record.Retained(disk) && (marks == nil || marks.Dropped != id)
		r.Destroyable = disk != nil && !retained && !stored.Retain && stored.Origin != record.OriginProjected
		r.Err = d.dropFromDisk(ctx, disk, id, func(v *pv, marks *record.Disk) {
			marks.UpperVolume, marks.LowerClaim, marks.Dropped = r.UpperVolume, record.IDOf(claim), ""
			if r.Destroyable {
				marks.Dropped = id
			}
			v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			d.destroyIfAsked(v)
		})
		if r.Err == nil && !d.dryRun {
			r.Err = d.deleteClaim(ctx, claim)
		}
	}
	return r
}

// awaited reports whether the upper cluster that answers has restored objects for a lower claim. Those become a holder
// only once they are complete, and a syncer has seen them.
func (d *dropping) awaited(claim *pvc, stored *record.LowerClaim) bool {
	volume, upper := claim.Annotations[record.AnnUpperVolume], d.upper.Claims[stored.UpperClaim.ObjectName()]
	return d.upper.Volumes[cluster.Named(volume)] != nil || upper != nil && (upper.Spec.VolumeName == "" || upper.Spec.VolumeName == volume)
}

// sourcesIn returns what the volumes of an upper cluster have yet to be filled from.
func (p *Pair) sourcesIn(upper cluster.Inventory) sets.Set[string] {
	sources := sets.New[string]()
	for _, clone := range upper.Volumes {
		if stored := ownOrRetired(p.Records, clone, p.Owner); stored != nil && stored.Unfilled(false) {
			sources.Insert(stored.Source)
		}
	}
	return sources
}

// outlastedByClone reports whether an unbound lower claim is to be filled from this one, and is not dropped with it.
func (d *dropping) outlastedByClone(source *pvc, gone types.UID) bool {
	for _, clone := range d.lower.Claims {
		from := clone.Spec.DataSource
		if clone.Namespace != source.Namespace || clone.Spec.VolumeName != "" || from == nil || from.Name != source.Name {
			continue
		}
		if stored := d.claimRecord(clone); stored == nil || len(others(stored.Holders, gone)) > 0 || d.awaited(clone, stored) {
			return true
		}
	}
	return false
}

// dropFromDisk takes the holder off a lower volume, which may be nil, and makes a further change. A Retain may have been
// that holder's, and becomes one that no syncer will undo. Our marks stay, so that the disk is listed as an orphan.
func (d *dropping) dropFromDisk(ctx context.Context, disk *pv, id types.UID, change func(*pv, *record.Disk)) error {
	if disk == nil {
		return nil
	}
	return edit(ctx, d.dryRun, d.Lower.Volumes, disk, func(v *pv) {
		stored := d.Records.OwnDisk(disk, d.Owner)
		rest := ptr.Deref(stored, record.Disk{})
		rest.Holders, rest.FormerPolicy = others(rest.Holders, id), ""
		change(v, &rest)
		if unmarked := record.DiskOwnerOf(disk) == ""; stored != nil || unmarked && rest.UpperVolume != "" {
			rest.Mark(&v.ObjectMeta, d.Owner)
		}
	})
}

// deleteClaim deletes first, since a repeated call finds the claim by its marks. Our finalizer stays if the claim has
// got another holder in between.
func (d *dropping) deleteClaim(ctx context.Context, claim *pvc) error {
	name := cache.MetaObjectToName(claim)
	if !record.Terminating(claim) {
		if err := d.Lower.Claims.Delete(ctx, claim); err != nil {
			return fmt.Errorf("delete %s: %w", name, err)
		}
	}
	// Kubernetes takes its own finalizer off at the same moment.
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		now, err := d.Lower.Claims.Read(ctx, name)
		if now == nil || now.UID != claim.UID {
			return err
		}
		if now.Annotations[record.AnnRecord] != claim.Annotations[record.AnnRecord] {
			return fmt.Errorf("the record of %s changed while it was being deleted", name)
		}
		return edit(ctx, false, d.Lower.Claims, now, func(c *pvc) { record.SetFinalizer(&c.ObjectMeta, record.ClaimFinalizer, false) })
	})
}
