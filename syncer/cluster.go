package syncer

import (
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/tandem/tandem/syncer/internal/cluster"
)

// Cluster is the host's connection to one cluster.
type Cluster struct {
	// Client makes the requests.
	Client kubernetes.Interface

	// Informers supplies the informers for claims, volumes, storage classes and namespaces, and upstairs for nodes.
	// It may be running, and shared with the host and other syncers. Call its Start method after New.
	Informers informers.SharedInformerFactory

	// Namespace is the namespace that Informers is limited to, if it is.
	Namespace string
}

// informers asks the factory for nodes only upstairs, since asking is what makes it watch them.
func (c Cluster) informers(nodes bool) cluster.Informers {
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
