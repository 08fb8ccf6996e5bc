package fakecluster

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// The names of resources, as in [Request], [Change] and [Client.HoldWatches].
const (
	Claims     = "persistentvolumeclaims"
	Volumes    = "persistentvolumes"
	Classes    = "storageclasses"
	Namespaces = "namespaces"
	Nodes      = "nodes"
	Pods       = "pods"
	Events     = "events"
)

// Object is an object of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// Options configures a cluster.
type Options struct {
	// Name and Seed determine the cluster's UIDs, generated names and disk
	// handles. Clusters with different names share none of them. The default
	// Name is random.
	Name string
	Seed uint64

	// Provisioners are the provisioner names, and so the CSI driver names, that
	// the Provisioner, the Resizer and the Snapshotter serve. The default is none.
	Provisioners []string

	// Disabled are the controllers that never run. Admission adds the
	// protection finalizers even if nothing is left to remove them.
	Disabled Controller
}

// Change is one committed write. Its objects are read-only, like a lister's.
type Change struct {
	// Client is the name of the client or of the [Controller] that wrote.
	Client   string
	Resource string
	// Old is nil for a create. New is nil when the object is gone.
	Old, New Object
}

// Cluster is one control plane. It is safe for concurrent use.
type Cluster struct {
	opts Options

	claims, volumes, classes, namespaces, pods, nodes, events *table
	snapshots, contents, snapshotClasses                      *table

	// writing is held from a write's first read until its hooks have returned.
	// Its holder may read the objects without mu.
	writing sync.Mutex
	draws   uint64            // how many UIDs and names have been drawn
	handles map[string]string // of the latest disk that was made for each volume name
	failure error             // of every attempt to make a disk
	index   index
	work    work

	// mu guards what readers share with the writer. It is never held while
	// foreign code runs, so a hook can read this cluster and any other.
	mu         sync.RWMutex
	version    uint64
	tables     []*table
	pages      pages
	disks      map[string]*Disk
	copies     map[string]Copy
	observers  []func(Change)
	destroyers []func(Disk)

	paused atomic.Uint32 // a set of Controllers
	wake   chan struct{} // tells Run that there may be work
}

// New returns a cluster that has the namespaces default, kube-system and kube-public. Its
// API works at once; its controllers work in [Cluster.Run] or [Cluster.Step].
func New(opts Options) *Cluster {
	if opts.Name == "" {
		opts.Name = rand.Text()
	}
	opts.Provisioners = slices.Clone(opts.Provisioners)
	if len(opts.Provisioners) == 0 {
		opts.Disabled |= Provisioner | Resizer | Snapshotter
	}
	c := &Cluster{opts: opts, handles: map[string]string{}, disks: map[string]*Disk{}, copies: map[string]Copy{}, wake: make(chan struct{}, 1)}
	c.claims = c.table(corev1.SchemeGroupVersion.WithResource(Claims))
	c.volumes = c.table(corev1.SchemeGroupVersion.WithResource(Volumes))
	c.classes = c.table(storagev1.SchemeGroupVersion.WithResource(Classes))
	c.namespaces = c.table(corev1.SchemeGroupVersion.WithResource(Namespaces))
	c.pods = c.table(corev1.SchemeGroupVersion.WithResource(Pods))
	c.nodes = c.table(corev1.SchemeGroupVersion.WithResource(Nodes))
	c.events = c.table(corev1.SchemeGroupVersion.WithResource(Events))
	c.snapshots = c.table(SnapshotAPI.WithResource(Snapshots))
	c.contents = c.table(SnapshotAPI.WithResource(Contents))
	c.snapshotClasses = c.table(SnapshotAPI.WithResource(SnapshotClasses))
	for _, name := range systemNamespaces {
		c.insert(writer{}, c.namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	return c
}

// Observe calls f after each later change, in order, before the writer gets its
// answer and before anything else is written. f may read this cluster and
// others, pause controllers and hold watches. It must not write or block.
func (c *Cluster) Observe(f func(Change)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observers = append(c.observers, f)
}

// Claims returns all claims, by namespace and name. They are read-only: all
// callers share one copy of each version, which is not the stored one.
func (c *Cluster) Claims() []*corev1.PersistentVolumeClaim {
	return snapshot[*corev1.PersistentVolumeClaim](c, c.claims)
}

// Volumes returns all volumes, by name. They are read-only, as for Claims.
func (c *Cluster) Volumes() []*corev1.PersistentVolume {
	return snapshot[*corev1.PersistentVolume](c, c.volumes)
}

// Claim returns one claim, or nil. It is read-only, as for Claims.
func (c *Cluster) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	claim, _ := c.peek(c.claims, cache.NewObjectName(namespace, name)).view().(*corev1.PersistentVolumeClaim)
	return claim
}

// Volume returns one volume, or nil. It is read-only, as for Claims.
func (c *Cluster) Volume(name string) *corev1.PersistentVolume {
	volume, _ := c.peek(c.volumes, cache.ObjectName{Name: name}).view().(*corev1.PersistentVolume)
	return volume
}

func snapshot[T Object](c *Cluster, t *table) []T {
	c.mu.RLock()
	entries := t.selected(filter{})
	c.mu.RUnlock()
	sortByKey(entries)
	objects := make([]T, len(entries))
	for i, e := range entries {
		objects[i] = e.view().(T)
	}
	return objects
}

// draw returns the next of the cluster's pseudo-random values.
func (c *Cluster) draw() [sha256.Size]byte {
	c.draws++
	return sha256.Sum256(fmt.Appendf(nil, "%s/%d/%d", c.opts.Name, c.opts.Seed, c.draws))
}

func (c *Cluster) newUID() types.UID {
	b := c.draw()
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16]))
}

func (c *Cluster) newName(prefix string) string {
	const alphabet, maxPrefix, suffix = "bcdfghjklmnpqrstvwxz2456789", 58, 5
	name := []byte(prefix[:min(len(prefix), maxPrefix)])
	drawn := c.draw()
	for _, b := range drawn[:suffix] {
		name = append(name, alphabet[int(b)%len(alphabet)])
	}
	return string(name)
}
