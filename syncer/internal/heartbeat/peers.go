package heartbeat

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/record"
)

// peer is another syncer of the upper cluster, as of our latest beat.
type peer struct {
	// caughtUp is its latest beat at which it had looked at all its volumes.
	caughtUp time.Time
	// missed counts our beats in a row that found its Lease stale.
	missed int
}

// gone is how many of those show that a peer has stopped. After an outage of the upper cluster every Lease is stale once.
const gone = 2

// peersIn reads the other syncers' Leases. before is what the last beat found.
func (h *Heartbeat) peersIn(leases []coordinationv1.Lease, before map[string]peer, now time.Time) map[string]peer {
	peers := map[string]peer{}
	for _, l := range leases {
		owner := l.Labels[record.LabelOwner]
		if owner == h.Owner || l.Name != h.leaseName("upper", owner) || l.Spec.AcquireTime == nil || l.Spec.RenewTime == nil {
			continue
		}
		p := peer{caughtUp: l.Spec.AcquireTime.Time}
		if l.Spec.HolderIdentity == nil {
			p.missed = gone
		} else if now.Sub(l.Spec.RenewTime.Time) > 3*period {
			p.missed = before[owner].missed + 1
		}
		peers[owner] = p
	}
	return peers
}

// PeerRuns reports whether another owner's syncer beats, which it does only while it reaches its lower cluster.
func (h *Heartbeat) PeerRuns(owner string) bool {
	last := h.last.Load()
	if last == nil {
		return false
	}
	p, known := last.peers[owner]
	return known && p.missed < gone
}

// MayProvision returns nil if an upper claim that has no volume may get a new disk.
//
// A restore can take a claim back to before it had its volume. The syncer that has its data makes that volume again, but
// only once it runs and reaches its lower cluster. So during a quarantine, a claim waits for each syncer that has not
// looked at all its volumes since the restore, unless it is younger than the quarantine, or than that one's last beat.
func (h *Heartbeat) MayProvision(ctx context.Context, created time.Time) error {
	last, err := h.latest(ctx)
	if err != nil || !created.Before(last.quarantinedAt.Truncate(time.Second)) {
		return err
	}
	for owner, p := range last.peers {
		if p.caughtUp.Before(last.quarantinedAt) && !created.After(p.caughtUp.Add(period)) {
			return engine.Refusal(fmt.Errorf("the upper cluster was restored, and the data of this claim may be with %q: "+
				"the claim waits for an hour, or until that syncer runs and reaches its lower cluster", owner))
		}
	}
	return nil
}
