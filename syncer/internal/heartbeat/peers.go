package heartbeat

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/record"
)

// MayProvision returns nil if an upper claim that has no volume may get a new disk.
//
// A restore can take a claim back to before it had its volume. The syncer that has its data makes that volume again, but
// only once it runs and reaches its lower cluster. So during a quarantine, a claim waits for each syncer that has not
// looked at all its volumes since the restore, unless it is younger than that one's last beat.
func (h *Heartbeat) MayProvision(ctx context.Context, created time.Time) error {
	last, err := h.latest(ctx)
	if err != nil || last.quarantinedAt.IsZero() {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	leases, err := h.lease(h.Upper, "upper").client.List(ctx, metav1.ListOptions{LabelSelector: record.LabelOwner})
	if err != nil {
		return fmt.Errorf("list the Leases of the other syncers: %w", err)
	}
	for _, l := range leases.Items {
		peer, heard := l.Labels[record.LabelOwner], l.Spec.AcquireTime
		silent := peer != h.Owner && l.Name == h.leaseName("upper", peer) && heard != nil && heard.Time.Before(last.quarantinedAt)
		if silent && !created.After(heard.Add(period)) {
			return engine.Refusal(fmt.Errorf("the upper cluster was restored, and the data of this claim may be with %q: "+
				"the claim waits for an hour, or until that syncer runs and reaches its lower cluster", peer))
		}
	}
	return nil
}
