package fakecluster

import (
	"context"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"
)

// Controller is one of a cluster's controllers, or several joined with |.
type Controller uint32

const (
	// Binder binds claims to volumes, and keeps the phases of both.
	Binder Controller = 1 << iota
	// Protection holds a claim that a scheduled pod uses, and a Bound volume.
	Protection
	// NamespaceDeleter empties a terminating namespace, and then lets it go.
	NamespaceDeleter
	// Provisioner makes and destroys disks for [Options.Provisioners].
	Provisioner
	// Resizer grows those disks, and applies their attribute classes.
	Resizer
	// SnapshotController binds snapshots to contents, and protects both and their claims.
	SnapshotController
	// Snapshotter takes and destroys the snapshots of the Provisioner's disks.
	Snapshotter

	// AllControllers is all of the above.
	AllControllers = Binder | Protection | NamespaceDeleter | Provisioner | Resizer | SnapshotController | Snapshotter
)

// String returns the name that a controller has in [Change.Client].
func (c Controller) String() string {
	var names []string
	for i, name := range []string{"binder", "protection", "namespace-deleter", "provisioner", "resizer", "snapshot-controller", "snapshotter"} {
		if c&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "|")
}

func (c Controller) writer() writer { return writer{name: c.String()} }

// job is one controller's concern with one resource.
type job int

const (
	bindClaims job = iota
	bindVolumes
	protectClaims
	protectVolumes
	deleteNamespaces
	provisionClaims
	reclaimVolumes
	resizeClaims
	bindSnapshots
	protectContents
	releaseSources
	driveContents
	jobCount
)

func (j job) controller() Controller {
	return [jobCount]Controller{
		bindClaims: Binder, bindVolumes: Binder,
		protectClaims: Protection, protectVolumes: Protection,
		deleteNamespaces: NamespaceDeleter,
		provisionClaims:  Provisioner, reclaimVolumes: Provisioner,
		resizeClaims:  Resizer,
		bindSnapshots: SnapshotController, protectContents: SnapshotController, releaseSources: SnapshotController,
		driveContents: Snapshotter,
	}[j]
}

// work is what the controllers have yet to look at.
type work struct {
	queues [jobCount]queue
	turn   job
}

// Run runs the controllers until ctx ends, and returns nil.
func (c *Cluster) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		if c.Step() {
			continue
		}
		select {
		case <-c.wake:
		case <-ctx.Done():
		}
	}
	return nil
}

// Step lets the controllers that are not paused take one step, and reports
// whether there was one to take. A step is one write or one change to a disk,
// except that a namespace's contents are all deleted in one. A test that calls
// Step in place of Run decides how the controllers interleave with its clients.
func (c *Cluster) Step() bool {
	c.writing.Lock()
	defer c.writing.Unlock()
	for idle := job(0); idle < jobCount; {
		j := c.work.turn
		c.work.turn = (j + 1) % jobCount
		idle++
		if Controller(c.paused.Load())&j.controller() != 0 {
			continue
		}
		key, ok := c.work.queues[j].pop()
		if !ok {
			continue
		}
		if c.sync(j, key) {
			c.enqueue(j, key)
			return true
		}
		idle = 0
	}
	return false
}

// Settle takes steps until none is left.
func (c *Cluster) Settle() {
	for more := true; more; {
		more = c.Step()
	}
}

// Pause stops controllers after the step that is under way. Their work waits.
func (c *Cluster) Pause(controllers Controller) { c.paused.Or(uint32(controllers)) }

// Resume undoes Pause.
func (c *Cluster) Resume(controllers Controller) {
	c.paused.And(^uint32(controllers))
	signal(c.wake)
}

func (c *Cluster) enqueue(j job, keys ...cache.ObjectName) {
	if c.opts.Disabled&j.controller() != 0 {
		return
	}
	for _, key := range keys {
		c.work.queues[j].add(key)
		signal(c.wake)
	}
}

// sync takes the next step for one object, and reports whether there was one.
func (c *Cluster) sync(j job, key cache.ObjectName) bool {
	switch j {
	case bindClaims:
		return ifPresent(c.claim(key), c.syncClaim)
	case bindVolumes:
		return ifPresent(c.volume(key.Name), c.syncVolume)
	case protectClaims:
		return ifPresent(c.claim(key), c.protectClaim)
	case protectVolumes:
		return ifPresent(c.volume(key.Name), c.protectVolume)
	case deleteNamespaces:
		return ifPresent(c.namespace(key.Name), c.deleteNamespace)
	case provisionClaims:
		return ifPresent(c.claim(key), c.provision)
	case reclaimVolumes:
		return ifPresent(c.volume(key.Name), c.reclaim)
	case bindSnapshots:
		return ifPresent(stored[*VolumeSnapshot](c.snapshots, key), c.bindSnapshot)
	case protectContents:
		return ifPresent(c.content(key.Name), c.protectContent)
	case releaseSources:
		return ifPresent(c.claim(key), c.releaseSource)
	case driveContents:
		return ifPresent(c.content(key.Name), c.driveContent)
	default:
		return ifPresent(c.claim(key), c.resize)
	}
}

func ifPresent[T any](obj *T, sync func(*T) bool) bool { return obj != nil && sync(obj) }

// edit is a controller's write: it saves a changed copy of a stored object. It
// returns true, for a step taken.
func edit[T Object](c *Cluster, by Controller, t *table, old T, change func(T)) bool {
	obj := deepCopy(old).(T)
	change(obj)
	c.save(by.writer(), t, obj)
	return true
}

func addFinalizer(obj Object, name string) {
	if !slices.Contains(obj.GetFinalizers(), name) {
		obj.SetFinalizers(append(obj.GetFinalizers(), name))
	}
}

// setFinalizer adds or removes a finalizer, and reports whether it had to.
func (c *Cluster) setFinalizer(by Controller, t *table, old Object, name string, wanted bool) bool {
	if slices.Contains(old.GetFinalizers(), name) == wanted || wanted && old.GetDeletionTimestamp() != nil {
		return false
	}
	return edit(c, by, t, old, func(obj Object) {
		if wanted {
			addFinalizer(obj, name)
		} else if rest := slices.DeleteFunc(obj.GetFinalizers(), func(other string) bool { return other == name }); len(rest) > 0 {
			obj.SetFinalizers(rest)
		} else {
			obj.SetFinalizers(nil)
		}
	})
}
