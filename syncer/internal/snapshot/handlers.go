package snapshot

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The values of indexBySource.
func ofVolume(handle string) string              { return "volume " + handle }
func ofLowerContent(name string) string          { return "content " + name }
func ofLowerClaim(namespace, name string) string { return "claim " + namespace + "/" + name }
func ofLowerNamespace(name string) string        { return "namespace " + name }

// beingDeleted is the value under which indexBySource has the contents that may be waiting for a restore.
const beingDeleted = "deleted"

func (c *Controller) bySource(upper *content) (values []string, _ error) {
	if upper.Spec.Driver != record.StandInDriver {
		return nil, nil
	}
	if handle := upper.handle(); handle != "" {
		values = append(values, ofLowerContent(record.ParseHandle(handle).LowerContent))
	} else {
		values = append(values, ofVolume(upper.Spec.Source.Volume))
		if stored, _ := c.records.UpperContent(upper); stored != nil { // A reconcile reports a damaged record.
			values = append(values, ofLowerClaim(stored.Take.Namespace, stored.Take.Claim))
		}
	}
	if record.Terminating(upper) {
		values = append(values, beingDeleted)
	}
	if c.DisableNamespaceCreation {
		values = append(values, ofLowerNamespace(c.MapNamespace(upper.Spec.Ref.Namespace)))
	}
	return values, nil
}

func bySnapshot(c *content) ([]string, error) { return []string{c.snapshotName().String()}, nil }

func restoresBySnapshot(claim *corev1.PersistentVolumeClaim) ([]string, error) {
	if source, found := restoredFrom(claim); found && claim.Spec.VolumeName == "" {
		return []string{source.String()}, nil
	}
	return nil, nil
}

// A handler finds the upper contents that an event concerns, and queues them.
func (c *Controller) addHandlers() error {
	return errors.Join(
		c.upperContents.AddIndex(indexBySnapshot, bySnapshot),
		c.upperContents.AddIndex(indexBySource, c.bySource),
		c.lowerContents.AddIndex(indexBySnapshot, bySnapshot),
		c.lower.Claims.AddIndex(indexRestores, restoresBySnapshot),

		c.upperContents.Watch(cluster.Handler[*content]{
			Changed:  c.upperContentChanged,
			Vanished: func(name cache.ObjectName) { c.inbox.Add(name.Name) },
		}),
		c.upperSnapshots.Watch(cluster.Handler[*volumeSnapshot]{Changed: func(s *volumeSnapshot, _ cluster.Change) {
			c.enqueue(c.upperContents.ByIndex(indexBySnapshot, cache.MetaObjectToName(s).String()))
			c.Changed(cache.MetaObjectToName(s))
		}}),
		c.lowerContents.Watch(cluster.Handler[*content]{Changed: c.lowerContentChanged, Vanished: c.lowerVanished}),
		c.lowerSnapshots.Watch(cluster.Handler[*volumeSnapshot]{Changed: c.lowerSnapshotChanged, Vanished: c.lowerVanished}),
		c.upper.Volumes.Observe(func(volume *corev1.PersistentVolume, _ cluster.Change) {
			c.enqueue(c.upperContents.ByIndex(indexBySource, beingDeleted))
			c.enqueueUntaken(volume)
		}),
		// A content finds its volume through the claim, whose informer may be the last to show the binding.
		c.upper.Claims.Observe(func(claim *corev1.PersistentVolumeClaim, _ cluster.Change) {
			c.enqueueUntaken(c.upper.Volumes.Get(cluster.Named(claim.Spec.VolumeName)))
		}),
		c.lower.Claims.Observe(func(claim *corev1.PersistentVolumeClaim, _ cluster.Change) {
			c.enqueue(c.upperContents.ByIndex(indexBySource, ofLowerClaim(claim.Namespace, claim.Name)))
			if _, found := restoredFrom(claim); found {
				c.enqueue(c.upperContents.ByIndex(indexBySource, beingDeleted))
			}
		}),
		c.lower.Volumes.Observe(func(disk *corev1.PersistentVolume, _ cluster.Change) {
			if ref := disk.Spec.ClaimRef; ref != nil {
				c.enqueue(c.upperContents.ByIndex(indexBySource, ofLowerClaim(ref.Namespace, ref.Name)))
			}
		}),
		c.lower.Namespaces.Observe(func(namespace *corev1.Namespace, _ cluster.Change) {
			c.enqueue(c.upperContents.ByIndex(indexBySource, ofLowerNamespace(namespace.Name)))
		}),
	)
}

func (c *Controller) enqueue(all []*content) {
	for _, upper := range all {
		if upper.Spec.Driver == record.StandInDriver {
			c.inbox.Add(upper.Name)
		}
	}
}

// enqueueUntaken queues the contents that ask for a snapshot of an upper volume, which may be nil.
func (c *Controller) enqueueUntaken(volume *corev1.PersistentVolume) {
	if volume != nil && volume.Spec.CSI != nil {
		c.enqueue(c.upperContents.ByIndex(indexBySource, ofVolume(volume.Spec.CSI.VolumeHandle)))
	}
}

func (c *Controller) upperContentChanged(upper *content, _ cluster.Change) {
	c.enqueue([]*content{upper})
	if handle := upper.Spec.Source.Snapshot; handle != "" && upper.Spec.Driver == record.StandInDriver {
		c.enqueue(c.upperContents.ByIndex(indexBySource, ofLowerContent(record.ParseHandle(handle).LowerContent))) // A release may wait for it.
	}
}

// lowerVanished is for an object that came and went while a watch was broken. That is rare, and leaves only a name.
func (c *Controller) lowerVanished(cache.ObjectName) { c.enqueue(c.upperContents.List()) }

func (c *Controller) lowerContentChanged(lower *content, _ cluster.Change) {
	c.enqueue(c.upperContents.ByIndex(indexBySource, ofLowerContent(lower.Name)))
	c.enqueueMaker(lower)
	c.Changed(cluster.Named(lower.Name))
	if snapshot := c.lowerSnapshots.Get(lower.snapshotName()); snapshot != nil {
		c.enqueueMaker(snapshot)
	}
	if stored := c.recordOf(lower); stored != nil {
		for _, holder := range stored.Holders {
			c.inbox.Add(holder.Name)
		}
	}
}

func (c *Controller) lowerSnapshotChanged(snapshot *volumeSnapshot, _ cluster.Change) {
	if c.made(snapshot) {
		c.enqueueMaker(snapshot)
		c.enqueue(c.upperContents.ByIndex(indexBySource, ofLowerContent(snapshot.contentName())))
	}
}

// enqueueMaker queues the upper content that a lower snapshot or an alias was made for.
func (c *Controller) enqueueMaker(obj metav1.Object) {
	if _, name := makerOf(obj); name != "" {
		c.inbox.Add(name)
	}
}

func makerOf(obj metav1.Object) (upperCluster types.UID, content string) {
	id, name, _ := strings.Cut(obj.GetAnnotations()[record.AnnUpperContent], "/")
	return types.UID(id), name
}
