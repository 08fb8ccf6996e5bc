package heartbeat

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// lease is the Lease in one cluster. docs/format.md says what its fields mean.
type lease struct {
	*coordinationv1.Lease
	client      coordinationclient.LeaseInterface
	side, owner string
	serves      record.Serves
	exists      bool
}

// lease is in kube-public, which every cluster has and nobody can delete. The right to write Leases in kube-system
// would be the right to depose the controller manager.
func (h *Heartbeat) lease(in *cluster.Cluster, side string) *lease {
	return &lease{
		Lease: &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
			Name: h.leaseName(side, h.Owner), Labels: map[string]string{record.LabelOwner: h.Owner},
		}},
		client: in.Client.CoordinationV1().Leases(metav1.NamespacePublic), side: side, owner: h.Owner, serves: h.Serves,
	}
}

func (h *Heartbeat) leaseName(side, owner string) string {
	return record.LeaseName(side, owner, h.Upper.ID())
}

func (l *lease) count() int32 { return ptr.Deref(l.Spec.LeaseTransitions, 0) }

// quarantineLeft takes off the time since the last beat, and one period at most.
func (l *lease) quarantineLeft(now time.Time) time.Duration {
	passed := now.Sub(ptr.Deref(l.Spec.RenewTime, metav1.MicroTime{}).Time).Round(time.Second)
	return time.Duration(ptr.Deref(l.Spec.LeaseDurationSeconds, 0))*time.Second - min(max(passed, 0), period)
}

func (l *lease) read(ctx context.Context) error {
	answer, err := l.client.Get(ctx, l.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return l.take(answer, err)
}

// readAmongOthers is read by a list, which costs no further request and shows the other syncers too.
func (l *lease) readAmongOthers(ctx context.Context) ([]coordinationv1.Lease, error) {
	all, err := l.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, l.take(nil, err)
	}
	if i := slices.IndexFunc(all.Items, func(other coordinationv1.Lease) bool { return other.Name == l.Name }); i >= 0 {
		l.Lease, l.exists = all.Items[i].DeepCopy(), true
	}
	return all.Items, nil
}

func (l *lease) write(ctx context.Context, count int32, quarantineLeft time.Duration, now time.Time, running bool) error {
	l.Spec = coordinationv1.LeaseSpec{LeaseTransitions: &count, RenewTime: &metav1.MicroTime{Time: now}, AcquireTime: l.Spec.AcquireTime}
	if quarantineLeft > 0 {
		l.Spec.LeaseDurationSeconds = new(int32(quarantineLeft / time.Second))
	}
	if running {
		l.Spec.HolderIdentity = &l.owner
	}
	if l.side == "upper" {
		l.serves.Mark(&l.ObjectMeta)
	}
	if l.exists {
		return l.take(l.client.Update(ctx, l.Lease, metav1.UpdateOptions{FieldManager: cluster.FieldManager}))
	}
	return l.take(l.client.Create(ctx, l.Lease, metav1.CreateOptions{FieldManager: cluster.FieldManager}))
}

func (l *lease) take(answer *coordinationv1.Lease, err error) error {
	if err != nil {
		return fmt.Errorf("the %s cluster: %w", l.side, err)
	}
	l.Lease, l.exists = answer, true
	return nil
}
