package assumecache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"
)

const classIndex = "tandem.internal/storage-class"

// Volumes is a cache of PersistentVolumes that also lists them by storage class.
type Volumes struct {
	*Cache[*corev1.PersistentVolume]
}

// NewVolumes is New for an informer of PersistentVolumes, with a fast index by class. Only the cache keeps that index,
// so that an event is not indexed twice.
func NewVolumes(informer Informer, options Options) (*Volumes, error) {
	c, err := newCache(informer, options, &index[*corev1.PersistentVolume]{name: classIndex, values: indexByClass})
	if err != nil {
		return nil, err
	}
	return &Volumes{c}, nil
}

// ByClass returns the volumes of a storage class as ByIndex does. The beta class annotation outranks the field, as it
// does for Kubernetes' own binder, and "" lists the volumes without a class.
func (v *Volumes) ByClass(class string) ([]*corev1.PersistentVolume, error) {
	list, err := v.ByIndex(classIndex, class)
	if err != nil && v.isClosed() { // The index went with the cache's other state.
		list, err = v.List()
		list = slices.DeleteFunc(list, func(pv *corev1.PersistentVolume) bool { return volume.GetPersistentVolumeClass(pv) != class })
	}
	return list, err
}

func indexByClass(item any) ([]string, error) {
	return []string{volume.GetPersistentVolumeClass(item.(*corev1.PersistentVolume))}, nil
}

// NewClaims is New for an informer of PersistentVolumeClaims.
func NewClaims(informer Informer, options Options) (*Cache[*corev1.PersistentVolumeClaim], error) {
	return New[*corev1.PersistentVolumeClaim](informer, options)
}
