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
	// heard is the time of its latest beat.
	heard time.Time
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
		if owner == h.Owner || l.Name != h.leaseName("upper", owner) || l.Spec.RenewTime == nil {
			continue
		}
		p := peer{heard: l.Spec.RenewTime.Time}
		if l.Spec.HolderIdentity == nil {
			p.missed = gone
		} else if now.Sub(p.heard) > 3*period {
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
// only once it runs, reaches its lower cluster and has its request accepted, and nothing shows when it has done so for all claims.
// So a claim from before the restore waits for the whole quarantine, unless it is younger than each other syncer's last beat.
func (h *Heartbeat) MayProvision(ctx context.Context, created time.Time) error {
	last, err := h.latest(ctx)
	if err != nil || !created.Before(last.quarantinedAt.Truncate(time.Second)) {
		return err
	}
	for owner, p := range last.peers {
		if !created.After(p.heard.Add(period)) {
			return engine.Refusal(fmt.Errorf("the upper cluster was restored, and the data of this claim may be with %q: "+
				"the claim waits an hour for that syncer. If it never had data, create it again", owner))
		}
	}
	return nil
}
