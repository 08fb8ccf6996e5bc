package move

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Contents is what an upper cluster has in one lower cluster.
type Contents struct {
	// Claims have their disks there, or an unfinished move from there. They are in the order of their names.
	Claims []cache.ObjectName
	// Unclaimed are the upper volumes that have a disk there and no claim. The old disk of an earlier move is left out
	// while the new one is in service.
	Unclaimed []string
}

// List returns what has to leave the lower cluster of an owner before that is retired. The empty namespace stands for all.
func (m *Mover) List(ctx context.Context, owner, namespace string) (all Contents, err error) {
	volumes, err := m.upper.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return all, err
	}
	leases, err := m.upper.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{LabelSelector: keyMove})
	if err != nil {
		return all, err
	}
	ofAMove := map[string]bool{}
	for _, lease := range leases.Items {
		s, err := stateOf(&lease)
		if err != nil {
			return all, err
		}
		if ofAMove[s.OldVolume], ofAMove[s.newVolume()] = true, true; s.From == owner {
			all.Claims = append(all.Claims, s.Claim.ObjectName())
		}
	}
	movedAway := map[string]bool{}
	for _, volume := range volumes.Items {
		if volume.Status.Phase == corev1.VolumeBound && intact(&volume) {
			movedAway[volume.Annotations[annMovedFrom]] = true
		}
	}
	for _, volume := range volumes.Items {
		switch ref := volume.Spec.ClaimRef; {
		case !record.OwnedBy(record.OwnerOf(&volume), owner), ofAMove[volume.Name]:
		case namespace != "" && (ref == nil || ref.Namespace != namespace):
		case ref != nil && volume.Status.Phase == corev1.VolumeBound:
			all.Claims = append(all.Claims, cache.NewObjectName(ref.Namespace, ref.Name))
		case !movedAway[volume.Name]: // Even under Delete, a volume that was restored without its claim keeps its disk.
			all.Unclaimed = append(all.Unclaimed, volume.Name)
		}
	}
	slices.SortFunc(all.Claims, func(a, b cache.ObjectName) int { return strings.Compare(a.String(), b.String()) })
	all.Claims = slices.Compact(all.Claims)
	return all, nil
}
