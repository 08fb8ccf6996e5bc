package fakecluster

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// Disk is the storage behind a provisioned volume. It outlives the volume
// unless the provisioner destroys it, and its record outlives even that.
type Disk struct {
	// Driver and Handle are as in the volume's CSI source.
	Driver, Handle string
	// Volume, Claim and ClaimUID are what it was made for. They never change.
	Volume   string
	Claim    cache.ObjectName
	ClaimUID types.UID

	Bytes int64
	// Content starts empty, or as that of the disk that it was cloned from.
	Content   string
	Destroyed bool
}

// Disks returns every disk that the cluster has ever made, by handle.
func (c *Cluster) Disks() []Disk {
	c.mu.RLock()
	disks := make([]Disk, 0, len(c.disks))
	for _, disk := range c.disks {
		disks = append(disks, *disk)
	}
	c.mu.RUnlock()
	slices.SortFunc(disks, func(a, b Disk) int { return strings.Compare(a.Handle, b.Handle) })
	return disks
}

// Disk returns the disk with the given handle, if the cluster ever made it.
func (c *Cluster) Disk(handle string) (Disk, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if disk := c.disks[handle]; disk != nil {
		return *disk, true
	}
	return Disk{}, false
}

// WriteDisk sets a disk's content. It fails if the disk is unknown or destroyed.
func (c *Cluster) WriteDisk(handle, content string) error {
	if !c.changeDisk(handle, func(disk *Disk) { disk.Content = content }) {
		return fmt.Errorf("fakecluster: disk %q is destroyed or was never made", handle)
	}
	return nil
}

// OnDestroy calls f just after each later destruction of a disk, while the
// volume that led to it is still there. f has the limits of [Cluster.Observe].
func (c *Cluster) OnDestroy(f func(Disk)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.destroyers = append(c.destroyers, f)
}

// changeDisk reports whether there was a live disk to change.
func (c *Cluster) changeDisk(handle string, change func(*Disk)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	disk := c.disks[handle]
	if disk == nil || disk.Destroyed {
		return false
	}
	change(disk)
	return true
}

// destroyDisk reports whether there was a live disk to destroy.
func (c *Cluster) destroyDisk(handle string) bool {
	var destroyed Disk
	var hooks []func(Disk)
	found := c.changeDisk(handle, func(disk *Disk) {
		disk.Destroyed = true
		destroyed, hooks = *disk, c.destroyers
	})
	for _, hook := range hooks {
		hook(destroyed)
	}
	return found
}

// handleOf is empty if there is no volume, or it has no CSI source.
func handleOf(volume *corev1.PersistentVolume) string {
	if volume == nil || volume.Spec.CSI == nil {
		return ""
	}
	return volume.Spec.CSI.VolumeHandle
}
