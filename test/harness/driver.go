package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"
)

// DefaultZone is the zone label of a volume made for a node that has none.
const DefaultZone = "harness-a"

// driver is the side of a Provisioner that the provisioner library calls.
type driver struct{ *Provisioner }

func (driver) SupportsBlock(context.Context) bool { return true }

func (driver) ShouldProvision(_ context.Context, claim *corev1.PersistentVolumeClaim) bool {
	source := claim.Spec.DataSourceRef // The API server copies dataSource here.
	isClone := source != nil && source.Kind == "PersistentVolumeClaim" && ptr.Deref(source.APIGroup, "") == ""
	return claim.Spec.Selector == nil && (source == nil || isClone)
}

func (d driver) Provision(ctx context.Context, options controller.ProvisionOptions) (*corev1.PersistentVolume, controller.ProvisioningState, error) {
	volume, err := d.provision(ctx, options)
	return volume, controller.ProvisioningFinished, err
}

func (d driver) provision(ctx context.Context, options controller.ProvisionOptions) (*corev1.PersistentVolume, error) {
	class, claim := options.StorageClass, options.PVC
	if err := d.awaitRelease(ctx, class, HoldProvisioning); err != nil {
		return nil, err
	}
	if message := class.Parameters[ParamFail]; message != "" {
		return nil, errors.New(message)
	}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: options.PVName},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			MountOptions:                  class.MountOptions,
		},
	}
	if err := d.pin(ctx, volume, options.SelectedNodeName); err != nil {
		return nil, err
	}
	source, err := d.cloneSource(ctx, claim)
	if err != nil {
		return nil, err
	}
	dir, err := d.makeDisk(options.PVName, cache.MetaObjectToName(claim), source)
	if err != nil {
		return nil, err
	}
	if class.Parameters[ParamHostPath] == "true" {
		volume.Spec.HostPath = &corev1.HostPathVolumeSource{Path: dir}
		return volume, nil
	}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: Driver, VolumeHandle: filepath.Base(dir)}
	if ptr.Deref(claim.Spec.VolumeAttributesClassName, "") != "" { // Only a CSI volume may have one.
		volume.Spec.VolumeAttributesClassName = claim.Spec.VolumeAttributesClassName
	}
	return volume, nil
}

// pin ties the volume to the node that the scheduler selected, if it selected one.
func (d driver) pin(ctx context.Context, volume *corev1.PersistentVolume, nodeName string) error {
	if nodeName == "" {
		return nil
	}
	node, err := d.client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	volume.Labels = map[string]string{corev1.LabelTopologyZone: cmp.Or(node.Labels[corev1.LabelTopologyZone], DefaultZone)}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{
			Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Labels[corev1.LabelHostname]},
		}}}},
	}}
	return nil
}

// cloneSource returns the directory that the claim's disk is to be a copy of, or "".
func (d driver) cloneSource(ctx context.Context, claim *corev1.PersistentVolumeClaim) (string, error) {
	ref := claim.Spec.DataSourceRef
	if ref == nil {
		return "", nil
	}
	namespace := cmp.Or(ptr.Deref(ref.Namespace, ""), claim.Namespace)
	source, err := d.client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case err != nil:
		return "", fmt.Errorf("clone: %w", err)
	case source.Status.Phase != corev1.ClaimBound:
		return "", fmt.Errorf("clone: claim %s is not bound", ref.Name)
	case source.Status.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) > 0:
		return "", fmt.Errorf("clone: claim %s is larger than the request", ref.Name)
	}
	volume, err := d.client.CoreV1().PersistentVolumes().Get(ctx, source.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("clone: %w", err)
	}
	if dir := d.Dir(volume); dir != "" {
		return dir, nil
	}
	return "", fmt.Errorf("clone: claim %s is not on a disk of %s", ref.Name, Driver)
}

// makeDisk makes one disk for a volume, however often a stale cache has the library ask for it.
func (d driver) makeDisk(volume string, claim cache.ObjectName, source string) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if disk := d.disks[volume]; disk != nil {
		if disk.deleted {
			return "", &controller.IgnoredError{Reason: "its volume was released already"}
		}
		return disk.Dir, nil
	}
	dir, err := os.MkdirTemp(d.root, "disk-")
	if err != nil {
		return "", err
	}
	if source != "" {
		if err := os.CopyFS(dir, os.DirFS(source)); err != nil {
			return "", errors.Join(err, os.RemoveAll(dir))
		}
	}
	d.disks[volume] = &Disk{Dir: dir, Volume: volume, Claim: claim}
	return dir, nil
}

func (d driver) Delete(_ context.Context, volume *corev1.PersistentVolume) error {
	dir := d.Dir(volume)
	if dir == "" {
		return &controller.IgnoredError{Reason: "the disk is not this provisioner's"}
	}
	d.mu.Lock()
	if disk := d.disks[volume.Name]; disk != nil {
		disk.deleted = true
	}
	d.mu.Unlock()
	return os.RemoveAll(dir)
}

var libraryRetry = regexp.MustCompile(`^(error syncing (claim|volume) "|claim ".*" in work queue no longer exists)`)

// muteProvisionerRetries keeps the library's retries out of test output. It reports each to a global handler, every
// second for a class that is meant to fail. The causes are in Events too.
func muteProvisionerRetries() {
	for i, handle := range utilruntime.ErrorHandlers {
		utilruntime.ErrorHandlers[i] = func(ctx context.Context, err error, message string, keysAndValues ...any) {
			if err == nil || !libraryRetry.MatchString(err.Error()) {
				handle(klog.NewContext(ctx, klog.FromContext(ctx).WithCallDepth(1)), err, message, keysAndValues...)
			}
		}
	}
}
