// Package usage says how full the disks of upper claims are. It asks the lower kubelets, through their API server, and
// translates the answers to the upper claims' names. Of all that a kubelet tells, it returns only those figures.
//
// It needs the right to get nodes/proxy in the lower cluster, which deploy/lower-usage.yaml grants.
package usage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/tandem/tandem/syncer/internal/record"
)

const (
	nodesAtOnce = 16
	// nodeTimeout keeps one silent kubelet from costing a scrape the figures of the others.
	nodeTimeout = 8 * time.Second
)

// Stats has the fields of a kubelet's FsStats, so a provider can convert the one to the other. Nil means unknown.
type Stats struct {
	Time           metav1.Time `json:"time,omitzero"`
	AvailableBytes *uint64     `json:"availableBytes,omitempty"`
	CapacityBytes  *uint64     `json:"capacityBytes,omitempty"`
	UsedBytes      *uint64     `json:"usedBytes,omitempty"`
	InodesFree     *uint64     `json:"inodesFree,omitempty"`
	Inodes         *uint64     `json:"inodes,omitempty"`
	InodesUsed     *uint64     `json:"inodesUsed,omitempty"`
}

// Metrics returns the known figures by the names of a kubelet's gauges, whose labels are namespace and persistentvolumeclaim.
func (s Stats) Metrics() map[string]uint64 {
	known := map[string]uint64{}
	for name, value := range map[string]*uint64{
		"available_bytes": s.AvailableBytes, "capacity_bytes": s.CapacityBytes, "used_bytes": s.UsedBytes,
		"inodes_free": s.InodesFree, "inodes": s.Inodes, "inodes_used": s.InodesUsed,
	} {
		if value != nil {
			known["kubelet_volume_stats_"+name] = *value
		}
	}
	return known
}

// Disk is one that a running pod has mounted.
type Disk struct {
	// Claim and Volume are the upper ones.
	Claim  cache.ObjectName
	Volume string
	Stats
}

// List is Read for a caller that has no informers. The empty namespace, which is a lower one, stands for all.
func List(ctx context.Context, lower kubernetes.Interface, owner, namespace string) ([]Disk, error) {
	claims, err := lower.CoreV1().PersistentVolumeClaims(namespace).List(ctx, metav1.ListOptions{LabelSelector: record.LabelOwner})
	if err != nil {
		return nil, err
	}
	pods, err := lower.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
	if err != nil {
		return nil, err
	}
	return Read(ctx, lower, owner, pointers(claims.Items), pointers(pods.Items))
}

func pointers[T any](items []T) (all []*T) {
	for i := range items {
		all = append(all, &items[i])
	}
	return all
}

// Read returns the figures of those lower claims that are the owner's, in the order of the upper names. It makes one
// request for each node on which one of the lower pods runs with such a claim.
//
// A disk that no pod mounts is left out, as is one that its kubelet has not measured yet. If some nodes do not answer,
// Read returns the others' figures and an error.
func Read(
	ctx context.Context, lower kubernetes.Interface, owner string, claims []*corev1.PersistentVolumeClaim, pods []*corev1.Pod,
) ([]Disk, error) {
	ours := ownDisks(owner, claims)
	nodes := nodesMounting(ours, pods)
	var mu sync.Mutex
	var errs []error
	latest := map[cache.ObjectName]Disk{} // Several pods may mount one disk.
	workqueue.ParallelizeUntil(ctx, nodesAtOnce, len(nodes), func(i int) {
		volumes, err := askKubelet(ctx, lower, nodes[i])
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			errs = append(errs, fmt.Errorf("the statistics of lower node %s: %w", nodes[i], err))
		}
		for _, volume := range volumes {
			if disk, found := ours[volume.Claim]; found && !volume.Time.Time.Before(latest[disk.Claim].Time.Time) {
				disk.Stats = volume.Stats
				latest[disk.Claim] = disk
			}
		}
	})
	byName := func(a, b Disk) int { return cmp.Compare(a.Claim.String(), b.Claim.String()) }
	return slices.SortedFunc(maps.Values(latest), byName), cmp.Or(errors.Join(errs...), ctx.Err())
}

// ownDisks goes by the names of the lower claims.
func ownDisks(owner string, claims []*corev1.PersistentVolumeClaim) map[cache.ObjectName]Disk {
	ours, records := map[cache.ObjectName]Disk{}, record.NewReader()
	for _, claim := range claims {
		if stored := records.OwnLowerClaim(claim, owner); stored != nil {
			volume := claim.Annotations[record.AnnUpperVolume]
			ours[cache.MetaObjectToName(claim)] = Disk{Claim: stored.UpperClaim.ObjectName(), Volume: volume}
		}
	}
	return ours
}

func nodesMounting(ours map[cache.ObjectName]Disk, pods []*corev1.Pod) []string {
	nodes := sets.New[string]()
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim == nil || pod.Status.Phase != corev1.PodRunning {
				continue
			}
			if _, found := ours[cache.NewObjectName(pod.Namespace, volume.PersistentVolumeClaim.ClaimName)]; found {
				nodes.Insert(pod.Spec.NodeName)
			}
		}
	}
	return sets.List(nodes)
}

// volumeStats is what we read of a volume in a kubelet's summary.
type volumeStats struct {
	Stats
	Claim cache.ObjectName `json:"pvcRef"`
}

func askKubelet(ctx context.Context, lower kubernetes.Interface, node string) (volumes []volumeStats, err error) {
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	answer := lower.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("stats", "summary").Do(ctx)
	if err := answer.Error(); err != nil {
		return nil, err
	}
	text, _ := answer.Raw()
	var summary struct {
		Pods []struct {
			Volumes []volumeStats `json:"volume"`
		} `json:"pods"`
	}
	if err := json.Unmarshal(text, &summary); err != nil {
		return nil, err
	}
	for _, pod := range summary.Pods {
		volumes = append(volumes, pod.Volumes...)
	}
	return volumes, nil
}
