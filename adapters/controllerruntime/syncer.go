package controllerruntime

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/syncer"
)

// AddSyncer has mgr, which is on the upper cluster, run a syncer once it leads. mgr must come from [NewManager] and
// lower from [NewCluster]. It adds lower to mgr too, so do not add that yourself. Several syncers may share it.
//
// The syncer uses the informers of their caches, which must hide nothing from it. After a restore of etcd, mgr's Start
// returns an error that wraps syncer.ErrStartAfresh.
func AddSyncer(ctx context.Context, mgr manager.Manager, lower cluster.Cluster, options syncer.Options) (*syncer.Syncer, error) {
	up, err := syncerCluster(ctx, mgr, true)
	if err != nil {
		return nil, fmt.Errorf("controllerruntime: the manager: %w", err)
	}
	down, err := syncerCluster(ctx, lower, false)
	if err != nil {
		return nil, fmt.Errorf("controllerruntime: the lower cluster: %w", err)
	}
	if lower.GetCache() == mgr.GetCache() {
		return nil, errors.New("controllerruntime: the lower cluster is the manager itself: make it with NewCluster")
	}
	s, err := syncer.New(up, down, options)
	if err != nil {
		return nil, err
	}
	if !lower.GetCache().(*adaptedCache).added.Swap(true) {
		err = mgr.Add(lower)
	}
	if err := errors.Join(err, mgr.Add(manager.RunnableFunc(s.Run))); err != nil {
		return nil, fmt.Errorf("controllerruntime: add the syncer: %w", err)
	}
	return s, nil
}

func syncerCluster(ctx context.Context, c cluster.Cluster, isUpper bool) (result syncer.Cluster, err error) {
	if c == nil {
		return result, errors.New("it is nil")
	}
	adapted, ok := c.GetCache().(*adaptedCache)
	if !ok {
		return result, errors.New("what its cache selects cannot be checked: make it with this package's NewManager or NewCluster")
	}
	result.InformerSet = &syncer.InformerSet{}
	type source struct {
		kind     client.Object
		informer *toolscache.SharedIndexInformer
	}
	sources := []source{
		{&corev1.PersistentVolumeClaim{}, &result.InformerSet.Claims},
		{&corev1.PersistentVolume{}, &result.InformerSet.Volumes},
		{&storagev1.StorageClass{}, &result.InformerSet.StorageClasses},
		{&corev1.Namespace{}, &result.InformerSet.Namespaces},
	}
	if isUpper {
		sources = append(sources, source{&corev1.Node{}, &result.InformerSet.Nodes})
	}
	for _, s := range sources {
		v, err := adapted.wholeView(ctx, s.kind)
		if err != nil {
			return result, err
		}
		*s.informer = v.SharedIndexInformer
		if v.scope.namespace != "" { // Only claims have one.
			result.Namespace = v.scope.namespace
		}
	}
	if result.Dynamic, err = dynamic.NewForConfigAndClient(c.GetConfig(), c.GetHTTPClient()); err != nil {
		return result, err
	}
	result.Client, err = kubernetes.NewForConfigAndClient(c.GetConfig(), c.GetHTTPClient())
	return result, err
}

// wholeView returns the one view that has every object of a kind, in the cluster or in one namespace.
func (c *adaptedCache) wholeView(ctx context.Context, kind client.Object) (*view, error) {
	if _, err := informerFor(ctx, c, kind); err != nil {
		return nil, err
	}
	views := c.viewsOf(kind)
	switch {
	case len(views) == 0:
		return nil, fmt.Errorf("its informer for %T bypasses the adapter: have NewCache use the NewInformer of the options that it is given", kind)
	case len(views) > 1:
		return nil, fmt.Errorf("its cache has %T in %d namespaces, and the syncer needs one or all: "+
			"give the kind an empty map of Namespaces in ByObject, and choose with Options.ServeNamespace", kind, len(views))
	case views[0].scope.hasSelector():
		return nil, fmt.Errorf("its cache has a selector for %T, and the syncer must see them all: "+
			"give the kind labels.Everything() and fields.Everything() in ByObject", kind)
	default:
		return views[0], nil
	}
}
