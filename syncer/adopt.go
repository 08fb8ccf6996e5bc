package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// annTensileKube, with the value "true", is the only mark that tensile-kube leaves.
const annTensileKube = "global"

func markedByTensileKube(obj metav1.Object) bool {
	return obj.GetAnnotations()[annTensileKube] == "true"
}

// AdoptOptions configure Syncer.Adopt.
type AdoptOptions struct {
	// DryRun lists what would be taken, and writes nothing.
	DryRun bool
}

// Adopt takes over the volumes that tensile-kube made from this lower cluster, which must no longer be running.
// It takes a pair only if names, volumes and claim references agree in both clusters, and changes metadata alone.
//
// Adopt reads both clusters live, so it works before Run as well as beside it, and it can be repeated. The results
// list every object with tensile-kube's mark that is not ours yet, and are valid beside an error.
func (s *Syncer) Adopt(ctx context.Context, options AdoptOptions) ([]PairResult, error) {
	upper, upperErr := s.survey(ctx, s.upper)
	lower, lowerErr := s.survey(ctx, s.lower)
	if err := errors.Join(upperErr, lowerErr); err != nil {
		return nil, fmt.Errorf("syncer: list what there is to adopt: %w", err)
	}
	var t tally
	paired := map[cache.ObjectName]bool{}
	for _, volume := range sortedValues(upper.volumes) {
		if !markedByTensileKube(volume) || ownerOf(volume) == s.options.Owner {
			continue
		}
		pair := adoption{Options: &s.options, volume: volume, disk: lower.volumes[clusterScoped(volume.Name)], upperCluster: upper, lowerCluster: lower}
		result := PairResult{UpperVolume: volume.Name}
		if ref := volume.Spec.ClaimRef; ref != nil {
			name := cache.NewObjectName(ref.Namespace, ref.Name)
			if pair.claim, pair.lower = upper.claims[name], lower.claims[name]; pair.lower != nil {
				result.LowerClaim, paired[name] = name, true
			}
		}
		var err error
		if result.Skipped = pair.objection(); result.Skipped == "" && !options.DryRun {
			// The lower claim goes first. If the process dies in between, it is an orphan that is never deleted, since its
			// upper volume exists.
			if err = applyPatch(ctx, s.lowerClaims, pair.lower, pair.markLowerClaim()); err == nil {
				err = applyPatch(ctx, s.upperVolumes, volume, pair.markVolume())
			}
		}
		t.add(result, err)
	}
	for _, claim := range sortedValues(lower.claims) {
		if name := cache.MetaObjectToName(claim); markedByTensileKube(claim) && ownerOf(claim) == "" && !paired[name] {
			t.add(PairResult{LowerClaim: name, Skipped: "no upper volume with tensile-kube's mark is bound to a claim of this name"}, nil)
		}
	}
	return t.done("adoption")
}

func sortedValues[T metav1.Object](objs map[cache.ObjectName]T) []T {
	return slices.SortedFunc(maps.Values(objs), func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// adoption is four objects that tensile-kube may have paired. All but volume may be nil.
type adoption struct {
	*Options
	claim, lower               *pvc
	volume, disk               *pv
	upperCluster, lowerCluster inventory
}

// objection is why the pair cannot be taken, if it cannot.
func (a *adoption) objection() string {
	switch {
	case ownerOf(a.volume) != "":
		return fmt.Sprintf("it is owned by %q", ownerOf(a.volume))
	case a.claim == nil || !idOf(a.claim).is(a.volume.Spec.ClaimRef) || a.claim.Spec.VolumeName != a.volume.Name:
		return "it is not bound to an upper claim"
	case !a.ServeNamespace(a.claim.Namespace):
		return "its namespace is not served"
	case a.MapNamespace(a.claim.Namespace) != a.claim.Namespace:
		return "its namespace is mapped to another, where pods would not find the lower claim"
	case a.lower == nil:
		return "this lower cluster has no claim of its claim's name"
	case !markedByTensileKube(a.lower):
		return "the lower claim does not have tensile-kube's mark"
	case ownerOf(a.lower) != "" && (ownerOf(a.lower) != a.Owner || a.lower.Annotations[annUpperVolume] != a.volume.Name):
		return fmt.Sprintf("the lower claim is owned by %q, for another volume", ownerOf(a.lower))
	case a.disk == nil || a.lower.Spec.VolumeName != a.volume.Name || !idOf(a.lower).is(a.disk.Spec.ClaimRef):
		return "the lower claim is not bound to a lower volume of the same name"
	case !markedByTensileKube(a.disk):
		return "the lower volume does not have tensile-kube's mark"
	case !equality.Semantic.DeepEqual(a.volume.Spec.PersistentVolumeSource, a.disk.Spec.PersistentVolumeSource):
		return "the lower volume has another source"
	case terminating(a.claim) || terminating(a.volume) || terminating(a.lower) || terminating(a.disk):
		return "one of its claims and volumes is being deleted"
	}
	return ""
}

func (a *adoption) markLowerClaim() decision {
	return patchClaim(sendMetadata, a.lower, func(c *pvc) {
		record := claimRecord{
			header:       headerFor(c),
			UpperCluster: a.upperCluster.id,
			UpperClaim:   idOf(a.claim),
			Origin:       originAdopted,
			Retain:       keeps(a.volume),
			Sent:         sent{Request: c.Spec.Resources.Requests.Storage().String()},
		}
		if attributeClassOf(&c.Spec) != "" {
			record.Sent.AttributeClass = attributeClassOf(&a.claim.Spec)
		}
		a.metadataOf(a.claim).applyTo(&c.ObjectMeta, &record.Sent)
		c.Annotations[annUpperVolume] = a.volume.Name
		mark(&c.ObjectMeta, a.Owner, record)
	})
}

func (a *adoption) markVolume() decision {
	return patchVolume(updateVolume, a.volume, func(v *pv) {
		mark(&v.ObjectMeta, a.Owner, volumeRecord{
			header:            headerFor(v),
			UpperCluster:      a.upperCluster.id,
			LowerCluster:      a.lowerCluster.id,
			Created:           v.CreationTimestamp.Unix(),
			LowerClaim:        idOf(a.lower),
			LowerVolume:       diskOf(a.disk),
			UpperClaimUID:     a.claim.UID,
			FormerProvisioner: v.Annotations[volumehelper.AnnDynamicallyProvisioned],
		})
		v.Annotations[volumehelper.AnnDynamicallyProvisioned] = Provisioner
		delete(v.Annotations, volumehelper.AnnMigratedTo) // It outranks provisioned-by.
		delete(v.Annotations, annRetiredBy)
		v.Finalizers = append(slices.DeleteFunc(v.Finalizers, a.copiedFinalizer), volumeFinalizer)
	})
}

// copiedFinalizer reports whether a finalizer came from the lower cluster, so that nothing upstairs would remove it.
func (a *adoption) copiedFinalizer(name string) bool {
	if name == "kubernetes.io/pv-protection" {
		return false
	}
	return slices.Contains(a.disk.Finalizers, name) || strings.HasPrefix(name, "external-attacher/") || name == volumeFinalizer ||
		name == volumehelper.PVDeletionProtectionFinalizer || name == volumehelper.PVDeletionInTreeProtectionFinalizer
}
