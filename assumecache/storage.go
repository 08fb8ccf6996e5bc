package assumecache

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/internal/informers"
)

const classIndex = "tandem.internal/storage-class"

// Volumes is a cache of PersistentVolumes that also lists them by storage class.
type Volumes struct {
	*Cache[*corev1.PersistentVolume]
}

// NewVolumes is New for an informer of PersistentVolumes. It adds an index by class to the informer, as a fast index.
func NewVolumes(informer Informer, options Options) (*Volumes, error) {
	source, err := indexed(informer)
	if err != nil {
		return nil, err
	}
	if err := informers.EnsureIndex(source, classIndex, indexByClass); err != nil {
		return nil, fmt.Errorf("assumecache: %w", err)
	}
	options.FastIndexes = append(slices.Clip(options.FastIndexes), classIndex)
	c, err := New[*corev1.PersistentVolume](informer, options)
	if err != nil {
		return nil, err
	}
	return &Volumes{c}, nil
}

// ByClass returns the volumes of a storage class as ByIndex does. The beta class annotation outranks the field, as it
// does for Kubernetes' own binder, and "" lists the volumes without a class.
func (v *Volumes) ByClass(class string) ([]*corev1.PersistentVolume, error) {
	return v.ByIndex(classIndex, class)
}

func indexByClass(item any) ([]string, error) {
	pv, ok := item.(*corev1.PersistentVolume)
	if !ok {
		return nil, nil // An error would make the host's informer panic. Reads report the wrong type.
	}
	return []string{volume.GetPersistentVolumeClass(pv)}, nil
}

// NewClaims is New for an informer of PersistentVolumeClaims.
func NewClaims(informer Informer, options Options) (*Cache[*corev1.PersistentVolumeClaim], error) {
	return New[*corev1.PersistentVolumeClaim](informer, options)
}
