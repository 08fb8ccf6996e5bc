package heartbeat

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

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
