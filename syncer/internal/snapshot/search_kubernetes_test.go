package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// side is one cluster.
type side struct {
	name                        string
	snapshots, contents, claims plan.Objects
	driver, volumeHandle        string
}

var (
	upperSide = side{"upper", plan.TheUpperSnapshot, plan.TheUpperContent, plan.TheUpperClaim, record.StandInDriver, "pvc-1"}
	lowerSide = side{"lower", plan.TheLowerSnapshot, plan.TheLowerContent, plan.TheLowerClaim, "driver", "disk"}
)

// snapshotProtection stands for both of the snapshot controller's finalizers on a VolumeSnapshot.
const snapshotProtection = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection"

// scene is one value of servers, with all that follows from it alone. Each is worked out once.
type scene struct {
	servers
	m *model
	// met has the conditions for destroying the data that hold.
	met conditions
	// changes are what Kubernetes and people can do next.
	changes []change
	listed  bool
}

type change struct {
	move
	to *scene
}

func (sc *scene) snapshot(in side, name cache.ObjectName) *volumeSnapshot {
	return lookUp[*volumeSnapshot](&sc.m.store, &sc.objects, in.snapshots, name)
}

func (sc *scene) content(in side, name string) *content {
	return lookUp[*content](&sc.m.store, &sc.objects, in.contents, cluster.Named(name))
}

func (sc *scene) snapshots(in side) []*volumeSnapshot {
	return allOf[*volumeSnapshot](&sc.m.store, &sc.objects, in.snapshots)
}

func (sc *scene) contents(in side) []*content {
	return allOf[*content](&sc.m.store, &sc.objects, in.contents)
}

// restore returns the one PVC that is restored from a snapshot, or nil.
func (sc *scene) restore(in side) *pvc {
	return lookUp[*pvc](&sc.m.store, &sc.objects, in.claims, cache.NewObjectName("ns", "copy"))
}

func unfilled(claim *pvc) bool { return claim != nil && claim.Spec.VolumeName == "" }

// hasData takes a lower driver's handle, which in the model is the name of the content that it was made for.
func (sc *scene) hasData(handle string) bool { return handle != "" && sc.data[sc.m.dataSlot(handle)] }

func (m *model) dataSlot(handle string) int {
	return m.slot(loop.Key{Kind: plan.TheLowerContent, Name: cluster.Named(handle)})
}

func (sc *scene) following() []change {
	if !sc.listed {
		sc.listed = true
		for _, in := range []side{upperSide, lowerSide} {
			for _, s := range sc.snapshots(in) {
				sc.controlSnapshot(in, s)
			}
			for _, c := range sc.contents(in) {
				if c.Spec.Ref.UID != "" && !record.Terminating(c) && !slices.Contains(c.Finalizers, boundProtection) {
					sc.editContent(in, c, "snapshot-controller protects",
						func(c *content) { c.Finalizers = append(c.Finalizers, boundProtection) })
				} else if in == lowerSide {
					sc.runSidecar(c)
				}
			}
		}
		sc.provision()
		sc.addPeople()
	}
	return sc.changes
}

func (sc *scene) add(e event, what string, to servers) {
	sc.changes = append(sc.changes, change{move{e, what}, sc.m.sceneOf(to)})
}

func (sc *scene) editContent(in side, c *content, what string, edit func(*content)) {
	sc.add(forced, what+" "+in.name+" content "+c.Name, sc.m.update(sc.servers, in.contents, changed(c, edit)))
}

func (sc *scene) editSnapshot(in side, s *volumeSnapshot, what string, edit func(*volumeSnapshot)) {
	sc.add(forced, "snapshot-controller "+what+" "+in.name+" snapshot "+s.Name, sc.m.update(sc.servers, in.snapshots, changed(s, edit)))
}

func (sc *scene) controlSnapshot(in side, s *volumeSnapshot) {
	switch c := sc.content(in, s.contentName()); {
	case record.Terminating(s):
		sc.releaseSnapshot(in, s, c)
	case len(s.Finalizers) == 0:
		sc.editSnapshot(in, s, "protects", func(s *volumeSnapshot) { s.Finalizers = []string{snapshotProtection} })
	case c == nil && s.Status.Ready:
		sc.editSnapshot(in, s, "misses the content of", func(s *volumeSnapshot) {
			s.Status.Ready, s.Status.Error.Message = false, "VolumeSnapshotContent is missing"
		})
	case c == nil && s.Spec.Source.Claim != "":
		c = &content{ObjectMeta: metav1.ObjectMeta{Name: s.contentName()}}
		c.Spec.Ref = corev1.ObjectReference{Namespace: s.Namespace, Name: s.Name, UID: s.UID}
		c.Spec.Driver, c.Spec.Class, c.Spec.Source.Volume, c.Spec.Policy = in.driver, s.Spec.Class, in.volumeHandle, policyDelete
		if sc.m.retains&in.contents != 0 {
			c.Spec.Policy = policyRetain
		}
		sc.add(forced, "snapshot-controller creates "+in.name+" content "+c.Name, sc.m.create(sc.servers, in.contents, c))
	case c == nil:
	case c.Spec.Ref.UID == "":
		sc.editContent(in, c, "snapshot-controller binds", func(c *content) { c.Spec.Ref.UID = s.UID })
	case c.Spec.Ref.UID == s.UID && !s.Status.Ready && (s.Status.Content == "" || c.Status.Ready):
		sc.editSnapshot(in, s, "reports on", func(s *volumeSnapshot) {
			s.Status.Content, s.Status.Ready, s.Status.Error = c.Name, c.Status.Ready, failure{}
		})
	}
}

func (sc *scene) releaseSnapshot(in side, s *volumeSnapshot, c *content) {
	bound := c != nil && c.Spec.Ref.UID == s.UID && (s.Status.Content != "" || s.Spec.Source.Claim != "")
	switch claim := sc.restore(in); {
	case bound && unfilled(claim) && claim.Spec.DataSource.Name == s.Name:
	case bound && c.Annotations[annBeingDeleted] == "":
		sc.editContent(in, c, "snapshot-controller asks for the end of", func(c *content) {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, annBeingDeleted, "yes")
		})
	case !bound || c.Spec.Policy == policyRetain:
		sc.editSnapshot(in, s, "lets go of", func(s *volumeSnapshot) { s.Finalizers = nil })
	case !record.Terminating(c):
		sc.add(forced, "snapshot-controller deletes "+in.name+" content "+c.Name, sc.m.remove(sc.servers, in.contents, c))
	}
}

// sidecarActsOnDeletion is csi-snapshotter's own test. The model does not use the syncer's, which is under test.
func sidecarActsOnDeletion(c *content) bool {
	neverBound := c.Spec.Source.Snapshot != "" && c.Spec.Ref.UID == ""
	return record.Terminating(c) && c.Annotations[annBeingCreated] == "" && (neverBound || c.Annotations[annBeingDeleted] != "")
}

// runSidecar is the lower csi-snapshotter, with its driver.
func (sc *scene) runSidecar(c *content) {
	driver := func(what, handle string, exists bool) {
		to := sc.m.update(sc.servers, plan.TheLowerContent, changed(c, func(c *content) {
			if c.Status = (contentStatus{}); exists {
				c.Status = contentStatus{Handle: handle, Ready: true}
			}
		}))
		to.data[sc.m.dataSlot(handle)] = exists
		sc.add(forced, "the driver "+what+" the data of "+c.Name, to)
	}
	switch deleting, creating := sidecarActsOnDeletion(c), c.Annotations[annBeingCreated] != ""; {
	case deleting && c.Spec.Policy == policyDelete && c.Status.Handle != "":
		driver("destroys", c.Status.Handle, false)
	case deleting:
		sc.editContent(lowerSide, c, "the sidecar lets go of", func(c *content) { c.Finalizers = nil })
	case creating && c.Status.Ready:
		sc.editContent(lowerSide, c, "the sidecar finishes", func(c *content) { delete(c.Annotations, annBeingCreated) })
	case creating:
		driver("makes", c.Name, true)
	case c.Status.Ready:
	case c.Spec.Source.Volume != "":
		sc.editContent(lowerSide, c, "the sidecar begins",
			func(c *content) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, annBeingCreated, "yes") })
	case sc.hasData(c.Spec.Source.Snapshot):
		driver("finds", c.Spec.Source.Snapshot, true)
	}
}

// provision fills the lower PVC, and stands in for what the syncer of volumes does once that exists.
func (sc *scene) provision() {
	fill := func(claim *pvc) { claim.Spec.VolumeName = "filled" }
	switch upper, lower := sc.restore(upperSide), sc.restore(lowerSide); {
	case lower == nil:
	case upper == nil:
		sc.add(forced, "the syncer deletes the lower PVC", sc.m.remove(sc.servers, plan.TheLowerClaim, lower))
	case unfilled(lower):
		s := sc.snapshot(lowerSide, cache.NewObjectName("ns", lower.Spec.DataSource.Name))
		if s == nil || !s.Status.Ready || record.Terminating(s) {
			return
		}
		if c := sc.content(lowerSide, s.Status.Content); c != nil && sc.hasData(c.Status.Handle) {
			to := sc.m.update(sc.servers, plan.TheLowerClaim, changed(lower, fill))
			to.filledFrom = c.Status.Handle
			sc.add(forced, "the provisioner fills the lower PVC", to)
		}
	case unfilled(upper):
		sc.add(forced, "the upper PVC is bound", sc.m.update(sc.servers, plan.TheUpperClaim, changed(upper, fill)))
	}
}
