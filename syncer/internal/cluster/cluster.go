package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// Informers has one informer for each kind. Nodes is used in the upper cluster only.
type Informers struct {
	Claims, Volumes, StorageClasses, Namespaces, Nodes cache.SharedIndexInformer
}

// Counters count requests, without those of informers.
type Counters struct{ Reads, Writes, Errors atomic.Uint64 }

// Guard holds requests back while the upper cluster may be a copy, or has just been restored.
type Guard interface {
	// MayDestroy must agree before each request that can destroy data.
	MayDestroy(context.Context) error
	// MayProvision must agree before an upper claim, created at that time, gets a new disk.
	MayProvision(ctx context.Context, created time.Time) error
	// MayDelete must agree before any other deletion of a lower claim.
	MayDelete(context.Context) error
	// Restores says, with no request, whether MayDestroy will refuse for up to an hour, and when the lower cluster was last restored.
	Restores() (quarantined bool, lowerRestored time.Time)
	// PeerRuns says, with no request, whether another owner's syncer runs and reaches its lower cluster.
	PeerRuns(owner string) bool
}

// Cluster is one cluster's kinds.
type Cluster struct {
	Client kubernetes.Interface
	// Namespace is the namespace that the informer of claims is limited to, if it is.
	Namespace string

	Claims     *Kind[*pvc]
	Volumes    *Kind[*pv]
	Namespaces *Kind[*corev1.Namespace]
	Classes    *Kind[*storagev1.StorageClass]
	// Guard is set for the lower cluster.
	Guard

	informers Informers
	counters  *Counters
	clock     clock.Clock

	// synced must all be done before any decision. detach undoes what was added to the informers, in reverse.
	synced []cache.DoneChecker
	detach []func() error
}

// New adds caches to the informers, which may be running. It starts nothing. Call Close even if it fails.
func New(client kubernetes.Interface, namespace string, informers Informers, clock clock.Clock, counters *Counters) (*Cluster, error) {
	api := client.CoreV1()
	c := &Cluster{Client: client, Namespace: namespace, informers: informers, counters: counters, clock: clock}
	c.Claims = &Kind[*pvc]{client: func(namespace string) Client[*pvc] { return api.PersistentVolumeClaims(namespace) }}
	c.Volumes = &Kind[*pv]{client: func(string) Client[*pv] { return api.PersistentVolumes() }}
	c.Namespaces = &Kind[*corev1.Namespace]{client: func(string) Client[*corev1.Namespace] { return api.Namespaces() }}
	c.Classes = &Kind[*storagev1.StorageClass]{}
	c.Claims.list = func(ctx context.Context, namespace string, o metav1.ListOptions) (runtime.Object, error) {
		return api.PersistentVolumeClaims(cmp.Or(namespace, c.Namespace)).List(ctx, o)
	}
	c.Volumes.list = func(ctx context.Context, _ string, o metav1.ListOptions) (runtime.Object, error) {
		return api.PersistentVolumes().List(ctx, o)
	}
	return c, errors.Join(c.Claims.open(c, informers.Claims), c.Volumes.open(c, informers.Volumes),
		c.Namespaces.open(c, informers.Namespaces), c.Classes.open(c, informers.StorageClasses))
}

// Synced returns what must be done before the caches show the cluster, and the handlers have heard of all of it.
func (c *Cluster) Synced() []cache.DoneChecker { return c.synced }

// KindsSynced is the part of Synced that Cached needs.
func (c *Cluster) KindsSynced() []cache.DoneChecker {
	return []cache.DoneChecker{c.informers.Claims.HasSyncedChecker(), c.informers.Volumes.HasSyncedChecker(),
		c.informers.Namespaces.HasSyncedChecker()}
}

// Close removes every handler. Requests still work afterwards, but cached reads no longer show their answers.
func (c *Cluster) Close() (err error) {
	for _, detach := range slices.Backward(c.detach) {
		err = errors.Join(err, detach())
	}
	return err
}

// ID returns the UID of kube-system, from the cache. It tells one cluster from another.
func (c *Cluster) ID() types.UID {
	if system := c.Namespaces.Get(Named(metav1.NamespaceSystem)); system != nil {
		return system.UID
	}
	return ""
}

// Class returns a storage class from the cache, or nil.
func (c *Cluster) Class(name string) *storagev1.StorageClass { return c.Classes.Get(Named(name)) }

// Named is the name of an object that has no namespace.
func Named(name string) cache.ObjectName { return cache.ObjectName{Name: name} }
