package fakecluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

func (c *Cluster) serves(provisioner string) bool {
	return slices.Contains(c.opts.Provisioners, provisioner)
}

// provision makes a disk and its volume. Like a CSI provisioner, it leaves a
// claim with a selector Pending, and one whose data source it cannot copy.
func (c *Cluster) provision(claim *corev1.PersistentVolumeClaim) bool {
	if claim.Spec.VolumeName != "" || claim.Spec.Selector != nil || !c.serves(claim.Annotations[volumehelpers.AnnStorageProvisioner]) {
		return false
	}
	name, class := "pvc-"+string(claim.UID), c.classOf(claim)
	if c.volume(name) != nil || class == nil || !c.serves(class.Provisioner) ||
		waitsForConsumer(class) && claim.Annotations[volumehelpers.AnnSelectedNode] == "" {
		return false
	}
	if c.failure != nil {
		return c.reportFailure(claim)
	}
	content, ok := c.initialContent(claim, class)
	if !ok {
		return false
	}
	// A driver that is asked twice for one name, as after a restore, answers with the same disk.
	disk, found := c.Disk(c.handles[name])
	if !found || disk.Destroyed {
		disk = Disk{
			Driver: class.Provisioner, Handle: "disk-" + string(c.newUID()),
			Volume: name, Claim: keyOf(claim), ClaimUID: claim.UID,
			Bytes: requested(claim).Value(), Content: content,
		}
		c.handles[name] = disk.Handle
		c.mu.Lock()
		c.disks[disk.Handle] = new(disk)
		c.mu.Unlock()
	}
	c.insert(Provisioner.writer(), c.volumes, volumeFor(&disk, claim, class))
	return true
}

func (c *Cluster) initialContent(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (content string, ok bool) {
	if claim.Spec.DataSourceRef == nil {
		return "", true
	}
	if RestoredFrom(claim) != "" {
		return c.restoredContent(claim, class.Provisioner)
	}
	if !isClaim(claim.Spec.DataSource) {
		return "", false
	}
	source := c.claim(cache.NewObjectName(claim.Namespace, claim.Spec.DataSource.Name))
	if source == nil || source.Status.Phase != corev1.ClaimBound || source.DeletionTimestamp != nil ||
		requested(claim).Cmp(*requested(source)) < 0 || *claim.Spec.VolumeMode != *source.Spec.VolumeMode {
		return "", false
	}
	disk, found := c.Disk(handleOf(c.volume(source.Spec.VolumeName)))
	return disk.Content, found && !disk.Destroyed && disk.Driver == class.Provisioner
}

func volumeFor(disk *Disk, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        disk.Volume,
			Annotations: map[string]string{volumehelpers.AnnDynamicallyProvisioned: disk.Driver},
		},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *requested(claim)},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			ClaimRef:                      referenceTo(claim),
			StorageClassName:              class.Name,
			MountOptions:                  class.MountOptions,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: disk.Driver, VolumeHandle: disk.Handle},
			},
		},
	}
	if hasDeletePolicy(volume) {
		addFinalizer(volume, volumehelpers.PVDeletionProtectionFinalizer)
	}
	if ptr.Deref(claim.Spec.VolumeAttributesClassName, "") != "" {
		volume.Spec.VolumeAttributesClassName = claim.Spec.VolumeAttributesClassName
	}
	if node := claim.Annotations[volumehelpers.AnnSelectedNode]; node != "" {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
			}}},
		}}
	}
	return volume
}

// reclaim destroys the disk of a Released volume with policy Delete, then
// deletes the volume, then lets it go. Its finalizer makes sure that a volume
// which is deleted before its claim still takes its disk along.
func (c *Cluster) reclaim(volume *corev1.PersistentVolume) bool {
	const finalizer = volumehelpers.PVDeletionProtectionFinalizer
	provisioner, provisioned := volume.Annotations[volumehelpers.AnnDynamicallyProvisioned]
	if !provisioned && volume.Spec.CSI != nil {
		provisioner = volume.Spec.CSI.Driver // a volume made by hand is its driver's too
	}
	switch {
	case !c.serves(provisioner):
		return false
	case !hasDeletePolicy(volume):
		return c.setFinalizer(Provisioner, c.volumes, volume, finalizer, false)
	case volume.Status.Phase != corev1.VolumeReleased:
		return volume.Status.Phase == corev1.VolumeBound && c.setFinalizer(Provisioner, c.volumes, volume, finalizer, true)
	case volume.DeletionTimestamp != nil && !slices.Contains(volume.Finalizers, finalizer):
		return false
	case c.destroyDisk(handleOf(volume)):
		return true
	case volume.DeletionTimestamp == nil:
		c.terminate(Provisioner.writer(), c.volumes, volume, nil)
		return true
	default:
		return c.setFinalizer(Provisioner, c.volumes, volume, finalizer, false)
	}
}
