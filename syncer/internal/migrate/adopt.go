package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

func markedByTensileKube(obj metav1.Object) bool {
	return obj.GetAnnotations()[record.AnnTensileKube] == "true"
}

// Adopt does the work of syncer.Syncer.Adopt.
func (p *Pair) Adopt(ctx context.Context, dryRun bool) ([]Result, error) {
	c, err := p.begin(ctx, dryRun)
	if err != nil {
		return nil, fmt.Errorf("list what there is to adopt: %w", err)
	}
	if err := p.swapped(c.upper, c.lower); err != nil {
		return nil, err
	}
	paired := map[cache.ObjectName]bool{}
	for _, volume := range record.Sorted(c.upper.Volumes) {
		if !markedByTensileKube(volume) || record.OwnerOf(volume) == p.Owner {
			continue
		}
		a := adoption{call: c, volume: volume, disk: c.lower.Volumes[cluster.Named(volume.Name)]}
		result := Result{UpperVolume: volume.Name}
		if ref := volume.Spec.ClaimRef; ref != nil {
			name := record.NameIn(ref)
			if a.claim, a.lowerClaim = c.upper.Claims[name], c.lower.Claims[name]; a.lowerClaim != nil {
				result.LowerClaim, paired[name] = name, true
			}
		}
		if result.Skipped = a.objection(); result.Skipped == "" {
			// The lower claim goes first. If the process dies in between, it is an orphan that is never deleted, since its
			// upper volume exists.
			if result.Err = edit(ctx, dryRun, p.Lower.Claims, a.lowerClaim, a.markLowerClaim); result.Err == nil {
				result.Err = edit(ctx, dryRun, p.Upper.Volumes, volume, a.markVolume)
			}
		}
		c.add(result)
	}
	for _, claim := range record.Sorted(c.lower.Claims) {
		if name := cache.MetaObjectToName(claim); markedByTensileKube(claim) && record.OwnerOf(claim) == "" && !paired[name] {
			c.add(Result{LowerClaim: name, Skipped: "no upper volume with tensile-kube's mark is bound to a claim of this name"})
		}
	}
	return c.results, c.incomplete("adoption")
}

// adoption is four objects that tensile-kube may have paired. All but volume may be nil.
type adoption struct {
	*call
	claim, lowerClaim *pvc
	volume, disk      *pv
}

// objection is why the pair cannot be taken, if it cannot.
func (a *adoption) objection() string {
	switch {
	case record.OwnerOf(a.volume) != "":
		return fmt.Sprintf("it is owned by %q", record.OwnerOf(a.volume))
	case a.claim == nil || !record.IDOf(a.claim).Is(a.volume.Spec.ClaimRef) || a.claim.Spec.VolumeName != a.volume.Name:
		return "it is not bound to an upper claim"
	case !a.ServeNamespace(a.claim.Namespace):
		return "its namespace is not served"
	case a.MapNamespace(a.claim.Namespace) != a.claim.Namespace:
		return "its namespace is mapped to another, where pods would not find the lower claim"
	case a.lowerClaim == nil:
		return "this lower cluster has no claim of its claim's name"
	case !markedByTensileKube(a.lowerClaim):
		return "the lower claim does not have tensile-kube's mark"
	case a.servesAnother(a.lowerClaim, a.volume):
		return fmt.Sprintf("the lower claim is owned by %q, for another volume", record.OwnerOf(a.lowerClaim))
	case record.OwnerOf(a.lowerClaim) != "" && a.claimRecord(a.lowerClaim) == nil:
		return "the lower claim's record cannot be read, and may name other holders: restore it, or use the release that wrote it"
	case a.disk == nil || a.lowerClaim.Spec.VolumeName != a.volume.Name || !record.IDOf(a.lowerClaim).Is(a.disk.Spec.ClaimRef):
		return "the lower claim is not bound to a lower volume of the same name"
	case !markedByTensileKube(a.disk):
		return "the lower volume does not have tensile-kube's mark"
	case !equality.Semantic.DeepEqual(a.volume.Spec.PersistentVolumeSource, a.disk.Spec.PersistentVolumeSource):
		return "the lower volume has another source"
	case record.Terminating(a.claim) || record.Terminating(a.volume) || record.Terminating(a.lowerClaim) || record.Terminating(a.disk):
		return "one of its claims and volumes is being deleted"
	}
	return ""
}

// markLowerClaim adds to a record that is there already, since another upper cluster may hold the claim.
func (a *adoption) markLowerClaim(c *pvc) {
	stored := ptr.Deref(a.claimRecord(a.lowerClaim), record.LowerClaim{})
	stored.Holders = stored.Holders.With(record.HolderOf(a.upper.ID, a.volume))
	stored.UpperClaim, stored.Origin = record.IDOf(a.claim), record.OriginAdopted
	stored.Retain = stored.Retain || record.Keeps(a.volume)
	if record.AttributeClassOf(&c.Spec) != "" {
		stored.Sent.AttributeClass = record.AttributeClassOf(&a.claim.Spec)
	}
	// tensile-kube copied every key.
	copied := func(above map[string]string) func(key, value string) bool {
		return func(key, value string) bool { return record.OfAnotherTool(key) && above[key] == value }
	}
	maps.DeleteFunc(c.Labels, copied(a.claim.Labels))
	maps.DeleteFunc(c.Annotations, copied(a.claim.Annotations))
	record.MetadataOf(a.claim, a.CopyKey).ApplyTo(&c.ObjectMeta, &stored.Sent)
	stored.TakeOver(c, a.Owner, a.volume.Name, !a.DisableLowerFinalizer)
}

func (a *adoption) markVolume(v *pv) {
	v.Finalizers = slices.DeleteFunc(v.Finalizers, a.copiedFinalizer)
	record.UpperVolume{
		UpperCluster:      a.upper.ID,
		LowerCluster:      a.lower.ID,
		LowerClaim:        record.IDOf(a.lowerClaim),
		LowerVolume:       record.DiskOf(a.disk),
		UpperClaimUID:     a.claim.UID,
		FormerProvisioner: v.Annotations[volumehelper.AnnDynamicallyProvisioned],
	}.TakeOver(v, a.Owner)
}

// copiedFinalizer reports whether a finalizer came from the lower cluster, so that nothing upstairs would remove it.
func (a *adoption) copiedFinalizer(name string) bool {
	if name == "kubernetes.io/pv-protection" {
		return false
	}
	return slices.Contains(a.disk.Finalizers, name) || strings.HasPrefix(name, "external-attacher/") || name == record.VolumeFinalizer ||
		name == volumehelper.PVDeletionProtectionFinalizer || name == volumehelper.PVDeletionInTreeProtectionFinalizer
}
