package syncer

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// CapacityOptions have the syncer publish a CSIStorageCapacity for each upper class that waits for a consumer and
// whose provisioner is StandInDriver. The scheduler reads them once that CSIDriver has storageCapacity: true.
//
// Each shows the largest volume that the lower cluster can make, and its room in all. It shows none while that cluster
// does not answer, and for one to five times Options.Patience after it has refused a claim.
type CapacityOptions struct {
	// Namespace is the upper namespace to publish in. It is required.
	Namespace string
}

// PlaceholderOptions make Bound mean a disk for empty claims too, even if the lower class is WaitForFirstConsumer. For the new
// claims of an upper pod, the syncer creates one lower pod that never runs, and makes each upper volume once its disk exists.
// If that pod cannot be scheduled within Options.Patience, the claims go back to the upper scheduler together.
type PlaceholderOptions struct {
	// DataSourcesOnly leaves empty claims as they are without these options, so that Image and Place apply only to the
	// placeholders of claims with a data source.
	DataSourcesOnly bool

	// Image is the image of every placeholder. The default is the upper pod's own, or Kubernetes' pause image if there is no pod.
	Image string

	// Place gives the rules that the real lower pod will have, so that its disks are made where it can run. It gets a
	// copy of the upper pod, and its context ends after 30 seconds. An error is treated as a placeholder that cannot
	// be scheduled. The default is the upper pod's labels, requests, tolerations and rules, less the rules about the virtual
	// node's hostname and about labels that no lower node has.
	Place func(ctx context.Context, upper *corev1.Pod) (Placement, error)
}

// Placement is what the lower scheduler places a pod by. The fields mean what they do in a pod.
type Placement struct {
	// Labels are for affinity and spread rules that select the pod itself. A placeholder is never Ready.
	Labels                    map[string]string
	NodeSelector              map[string]string
	Affinity                  *corev1.Affinity
	Tolerations               []corev1.Toleration
	TopologySpreadConstraints []corev1.TopologySpreadConstraint
	// Requests and Limits are those of the whole pod. An extended resource needs both. If both are nil, the placeholder
	// has the upper pod's containers with their own.
	Requests, Limits  corev1.ResourceList
	SchedulerName     string
	PriorityClassName string
	RuntimeClassName  *string
}
