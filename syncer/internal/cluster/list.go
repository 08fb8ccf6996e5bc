package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Inventory is a live listing of one cluster, for the calls that work without informers.
type Inventory struct {
	ID      types.UID
	Claims  map[cache.ObjectName]*pvc
	Volumes map[cache.ObjectName]*pv
}

// VolumeOf returns the volume that a claim is bound to, or nil.
func (i Inventory) VolumeOf(claim *pvc) *pv {
	if volume := i.Volumes[Named(claim.Spec.VolumeName)]; volume != nil && record.IDOf(claim).Is(volume.Spec.ClaimRef) {
		return volume
	}
	return nil
}

// ClaimOf returns the claim that a volume names, with its UID, or nil.
func (i Inventory) ClaimOf(volume *pv) *pvc {
	if ref := volume.Spec.ClaimRef; ref != nil {
		if claim := i.Claims[cache.NewObjectName(ref.Namespace, ref.Name)]; claim != nil && claim.UID == ref.UID {
			return claim
		}
	}
	return nil
}

// Cached is Survey from the informers, of the objects that have an owner.
func (c *Cluster) Cached() Inventory {
	return Inventory{ID: c.ID(), Claims: owned[*pvc](c.informers.Claims), Volumes: owned[*pv](c.informers.Volumes)}
}

func owned[T metav1.Object](informer cache.SharedIndexInformer) map[cache.ObjectName]T {
	all := map[cache.ObjectName]T{}
	for _, item := range informer.GetStore().List() {
		if obj, ok := item.(T); ok && obj.GetLabels()[record.LabelOwner] != "" {
			all[cache.MetaObjectToName(obj)] = obj
		}
	}
	return all
}

// Survey lists the cluster's claims and volumes.
func (c *Cluster) Survey(ctx context.Context) (found Inventory, err error) {
	if found.ID, err = c.ReadID(ctx); err != nil {
		return Inventory{}, err
	}
	if found.Claims, err = c.Claims.ReadAll(ctx, ""); err != nil {
		return Inventory{}, err
	}
	found.Volumes, err = c.Volumes.ReadAll(ctx, "")
	return found, err
}

// ReadID is ID from the API server. It lists, because that needs no permission beyond the informer's.
func (c *Cluster) ReadID(ctx context.Context) (types.UID, error) {
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + metav1.NamespaceSystem}
	found, err := List[*corev1.Namespace](ctx, c, options, c.Client.CoreV1().Namespaces().List)
	if system := found[Named(metav1.NamespaceSystem)]; system != nil {
		return system.UID, err
	}
	return "", err
}
