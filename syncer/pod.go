package syncer

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// ErrPermanent is wrapped by an error of PreparePod that trying again will not cure, as when a claim lives in another
// cluster. All its other errors are transient.
var ErrPermanent = plan.ErrPermanent

// PreparePod makes sure of an upper pod's claims, and returns a copy of the pod that can use them in the lower cluster.
// The copy has the lower namespace, which then exists, and the lower claims' names, and its generic ephemeral volumes
// are references to claims. If the pod was bound to one of the virtual nodes, the copy is not bound, because only the
// lower scheduler can have a waiting claim provisioned. All else, such as the UID and the owners, is for the caller.
//
// PreparePod is idempotent, and never waits. It gives a transient error until a live read shows each claim Bound, which one
// with a data source is only once it is filled. It also gives one while the lower pod of a deleted or finished upper pod
// still has one of the claims. It knows those by a label and an annotation that it adds to the copy, so keep them.
// For a claim that has its disk and no other pod, that makes one read in each cluster.
// A pod without claims passes even if its namespace is not served, and that namespace is not created.
// PreparePod needs Run. Try again later unless the error wraps ErrPermanent.
func (s *Syncer) PreparePod(ctx context.Context, pod *corev1.Pod) (lower *corev1.Pod, err error) {
	if pod == nil {
		return nil, fmt.Errorf("syncer: %w: the pod is nil", ErrPermanent)
	}
	ctx, leave, err := s.enter(ctx)
	if err == nil {
		defer leave()
		lower, err = s.volumes.PreparePod(ctx, pod)
	}
	if err != nil {
		return nil, fmt.Errorf("syncer: pod %s: %w", cache.MetaObjectToName(pod), err)
	}
	return lower, nil
}
