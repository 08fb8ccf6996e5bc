package fakecluster

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Copy is the storage behind a snapshot. Like a [Disk], its record outlives it.
type Copy struct {
	Driver, Handle string
	// Name is the content that it was taken for, and Disk the handle of what it was taken of.
	Name, Disk string

	Bytes     int64
	Content   string
	Destroyed bool
}

// Copy returns the snapshot's storage with the given handle, if the cluster ever made it.
func (c *Cluster) Copy(handle string) (Copy, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	found, made := c.copies[handle]
	return found, made
}

func (c *Cluster) putCopy(changed Copy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.copies[changed.Handle] = changed
}

// driveContent is the sidecar and its driver. It destroys a copy and clears the content's status in one step.
func (c *Cluster) driveContent(content *Content) bool {
	report := func(status ContentStatus) bool {
		return status != content.Status && edit(c, Snapshotter, c.contents, content, func(content *Content) { content.Status = status })
	}
	asked := metav1.HasAnnotation(content.ObjectMeta, AnnBeingDeleted) || content.Spec.Source.Snapshot != "" && content.Spec.Ref.UID == ""
	switch {
	case !c.serves(content.Spec.Driver):
		return false
	case content.DeletionTimestamp == nil || !asked:
	case content.Spec.Policy == corev1.PersistentVolumeReclaimDelete && content.Status.Handle != "":
		if doomed, made := c.Copy(content.Status.Handle); made {
			doomed.Destroyed = true
			c.putCopy(doomed)
		}
		return report(ContentStatus{})
	default:
		return c.setFinalizer(Snapshotter, c.contents, content, contentProtection, false)
	}
	if content.Status.Ready {
		return false
	}
	found, made := c.Copy(content.Spec.Source.Snapshot)
	if content.Spec.Source.Volume != "" {
		found, made = c.takeCopy(content)
	}
	if !made || found.Destroyed {
		return report(ContentStatus{Error: SnapshotError{Message: "the driver has no such volume or snapshot"}})
	}
	return report(ContentStatus{Handle: found.Handle, CreationTime: time.Now().UnixNano(), RestoreSize: found.Bytes, Ready: true})
}

// takeCopy answers with the same copy if it is asked twice for one name.
func (c *Cluster) takeCopy(content *Content) (Copy, bool) {
	for _, earlier := range c.copies {
		if earlier.Name == content.Name && !earlier.Destroyed {
			return earlier, earlier.Disk == content.Spec.Source.Volume
		}
	}
	disk, made := c.Disk(content.Spec.Source.Volume)
	if !made || disk.Destroyed {
		return Copy{}, false
	}
	taken := Copy{Driver: disk.Driver, Handle: "copy-" + string(c.newUID()), Name: content.Name, Disk: disk.Handle, Bytes: disk.Bytes, Content: disk.Content}
	c.putCopy(taken)
	return taken, true
}

// restoredContent is what a provisioner fills a claim with from a snapshot.
func (c *Cluster) restoredContent(claim *corev1.PersistentVolumeClaim, driver string) (_ string, ok bool) {
	s := stored[*VolumeSnapshot](c.snapshots, cache.NewObjectName(claim.Namespace, RestoredFrom(claim)))
	if s == nil || !s.Status.Ready || s.DeletionTimestamp != nil {
		return "", false
	}
	content := c.content(s.Status.Content)
	if !content.boundTo(s) {
		return "", false
	}
	found, made := c.Copy(content.Status.Handle)
	return found.Content, made && !found.Destroyed && found.Driver == driver && requested(claim).Value() >= found.Bytes
}
