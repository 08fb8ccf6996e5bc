package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/tandem/tandem/assumecache"
	"github.com/tandem/tandem/finalizer"
	borrow "github.com/tandem/tandem/internal/informers"
	"github.com/tandem/tandem/versioncache"
)

// Syncer serves an upper cluster's claims from one lower cluster. Its methods are safe for concurrent use.
type Syncer struct {
	upper, lower Cluster
	options      Options

	upperClaims, lowerClaims   *kind[*pvc]
	upperVolumes, lowerVolumes *kind[*pv]
	lowerNamespaces            *kind[*corev1.Namespace]
	upperNamespaces            corelisters.NamespaceLister
	nodes                      corelisters.NodeLister
	upperClasses, lowerClasses storagelisters.StorageClassLister

	tracker  *tracker
	counters counters

	// synced must all be done before any decision. detach undoes what New did, in reverse.
	synced []cache.DoneChecker
	detach []func() error

	// recorder and queue are set before ready is closed.
	recorder finalizer.Recorder
	queue    workqueue.TypedRateLimitingInterface[string]
	ready    chan struct{}

	mu sync.Mutex
	// running is nil until Run is called, and stop ends it.
	running context.Context
	stop    context.CancelFunc
	// calls counts the calls of PreparePod, which Run waits for once it is closed to new ones.
	calls   sync.WaitGroup
	closed  bool
	stopped chan struct{}
}

// New checks its arguments and adds handlers and indexes to the informers. It starts nothing and makes no request.
// Start both informer factories afterwards, even if they are running already, and call Run.
func New(upper, lower Cluster, options Options) (*Syncer, error) {
	if err := validate(upper, lower, options); err != nil {
		return nil, err
	}
	s := &Syncer{
		upper: upper, lower: lower, options: options.withDefaults(),
		tracker: newTracker(), ready: make(chan struct{}), stopped: make(chan struct{}),
	}
	if serve := s.options.ServeNamespace; upper.Namespace != "" {
		s.options.ServeNamespace = func(namespace string) bool { return namespace == upper.Namespace && serve(namespace) }
	}
	if err := s.attach(); err != nil {
		return nil, fmt.Errorf("syncer: %w", errors.Join(err, s.detachAll()))
	}
	return s, nil
}

// attach sets up everything that a handler reads before it adds any, since the informers may be running.
func (s *Syncer) attach() error {
	up, down := s.upper.Informers, s.lower.Informers
	upperAPI, lowerAPI := s.upper.Client.CoreV1(), s.lower.Client.CoreV1()
	s.upperNamespaces, s.nodes = up.Core().V1().Namespaces().Lister(), up.Core().V1().Nodes().Lister()
	s.upperClasses, s.lowerClasses = up.Storage().V1().StorageClasses().Lister(), down.Storage().V1().StorageClasses().Lister()
	s.synced = append(s.synced, up.Core().V1().Namespaces().Informer().HasSyncedChecker())

	s.upperClaims = &kind[*pvc]{
		informer: up.Core().V1().PersistentVolumeClaims().TypedInformer(),
		client:   func(namespace string) typedClient[*pvc] { return upperAPI.PersistentVolumeClaims(namespace) },
		changed:  s.upperClaimChanged,
	}
	s.upperVolumes = &kind[*pv]{
		informer: up.Core().V1().PersistentVolumes().TypedInformer(),
		client:   func(string) typedClient[*pv] { return upperAPI.PersistentVolumes() },
		changed:  s.upperVolumeChanged,
	}
	s.lowerClaims = &kind[*pvc]{
		informer: down.Core().V1().PersistentVolumeClaims().TypedInformer(),
		client:   func(namespace string) typedClient[*pvc] { return lowerAPI.PersistentVolumeClaims(namespace) },
		changed:  s.lowerClaimChanged,
	}
	s.lowerVolumes = &kind[*pv]{
		informer: down.Core().V1().PersistentVolumes().TypedInformer(),
		client:   func(string) typedClient[*pv] { return lowerAPI.PersistentVolumes() },
		changed:  s.lowerVolumeChanged,
	}
	s.lowerNamespaces = &kind[*corev1.Namespace]{
		informer: down.Core().V1().Namespaces().TypedInformer(),
		client:   func(string) typedClient[*corev1.Namespace] { return lowerAPI.Namespaces() },
		changed:  s.lowerNamespaceChanged,
	}
	if err := errors.Join(
		open(s, s.upperClaims, indexUnboundClaims, unboundByClass),
		open(s, s.upperVolumes, indexFreeVolumes, freeVolumes),
		open(s, s.lowerClaims, indexByUpperVolume, byUpperVolume),
		open(s, s.lowerVolumes, indexLooseDisks, looseDisks),
		open(s, s.lowerNamespaces, "", nil),
	); err != nil {
		return err
	}
	return errors.Join(
		watchKind(s, s.upperClaims, nil),
		watchKind(s, s.upperVolumes, nil),
		watchKind(s, s.lowerClaims, marksChanged),
		watchKind(s, s.lowerVolumes, claimRefChanged),
		watchKind(s, s.lowerNamespaces, nil),
		watch[*storagev1.StorageClass](s, up.Storage().V1().StorageClasses().TypedInformer(), onChange(s.upperClassChanged, nil)),
		watch[*storagev1.StorageClass](s, down.Storage().V1().StorageClasses().TypedInformer(), onChange(s.lowerClassChanged, nil)),
		watch[*corev1.Node](s, up.Core().V1().Nodes().TypedInformer(), s.nodeHandler()),
	)
}

// open gives a kind its index and its two caches.
func open[T apiObject](s *Syncer, k *kind[T], index string, indexFunc cache.TypedIndexFunc[T]) (err error) {
	if indexFunc != nil {
		if err := borrow.EnsureIndex(k.informer, index, cache.TypedIndexerFuncToIndexerFunc(indexFunc)); err != nil {
			return err
		}
	}
	k.counters = &s.counters
	if k.versions, err = versioncache.New[T](versioncache.Options{Clock: s.options.Clock}); err != nil {
		return err
	}
	if k.cache, err = assumecache.New[T](k.informer, assumecache.Options{Clock: s.options.Clock, OnChange: k.overlayEnded}); err != nil {
		return err
	}
	s.detach = append(s.detach, func() error { k.cache.Close(); return nil })
	return nil
}

func watchKind[T apiObject](s *Syncer, k *kind[T], also func(old, now T) bool) error {
	return watch(s, k.informer, k.versions.TypedHandler(onChange(k.changed, also)))
}

func watch[T apiObject](s *Syncer, informer cache.TypedSharedIndexInformer[T], handler cache.TypedResourceEventHandler[T]) error {
	handle, err := informer.AddTypedEventHandler(handler)
	if err != nil {
		return fmt.Errorf("add event handler: %w", err)
	}
	s.synced = append(s.synced, handle.HasSyncedChecker())
	s.detach = append(s.detach, func() error { return borrow.Detach(informer, handle) })
	return nil
}

func (s *Syncer) detachAll() (err error) {
	for _, detach := range slices.Backward(s.detach) {
		err = errors.Join(err, detach())
	}
	return err
}
