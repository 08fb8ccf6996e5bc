package syncer

import (
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
)

// Cluster is the host's connection to one cluster.
type Cluster struct {
	// Client makes the requests.
	Client kubernetes.Interface

	// Informers supplies the informers for claims, volumes, storage classes and namespaces, and upstairs for nodes.
	// It may be running, and shared with the host and other syncers. Call its Start method after New.
	Informers informers.SharedInformerFactory

	// InformerSet stands in for Informers, for a host whose informers come from no factory. Set one of the two.
	InformerSet *InformerSet

	// Dynamic reads and writes snapshots. It is needed only with Options.SnapshotClasses.
	Dynamic dynamic.Interface

	// Namespace is the namespace that the informer for claims is limited to, if it is.
	Namespace string
}

// InformerSet is one informer for each kind that the syncer watches. Each holds typed objects of its kind, and no selector
// hides any from it. They may be running, and shared with the host and other syncers. The host runs them.
type InformerSet struct {
	Claims, Volumes, StorageClasses, Namespaces cache.SharedIndexInformer
	// Nodes is needed in the upper cluster only.
	Nodes cache.SharedIndexInformer
}

// informers asks the factory for nodes only upstairs, since asking is what makes it watch them.
func (c Cluster) informers(nodes bool) cluster.Informers {
	if c.InformerSet != nil {
		return cluster.Informers(*c.InformerSet)
	}
	core := c.Informers.Core().V1()
	all := cluster.Informers{
		Claims:         core.PersistentVolumeClaims().Informer(),
		Volumes:        core.PersistentVolumes().Informer(),
		StorageClasses: c.Informers.Storage().V1().StorageClasses().Informer(),
		Namespaces:     core.Namespaces().Informer(),
	}
	if nodes {
		all.Nodes = core.Nodes().Informer()
	}
	return all
}
