package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tandem/tandem/syncer/internal/engine"
)

// MayDestroy returns nil if data may be destroyed now. It makes requests only if the latest beat is too old.
func (h *Heartbeat) MayDestroy(ctx context.Context) error {
	if last := h.last.Load(); last == nil || !h.Clock.Now().Before(last.expires) {
		if err := h.beat(ctx, true); err != nil {
			return err
		}
	}
	if refusal := h.last.Load().refusal; refusal != "" {
		return engine.Refusal(errors.New(refusal))
	}
	return nil
}

// MayDelete returns nil unless a copy or its original is running. Their syncers would delete and make again each other's lower claims.
func (h *Heartbeat) MayDelete(ctx context.Context) error {
	last, err := h.latest(ctx)
	if err == nil && h.Clock.Now().Before(last.contestedUntil) {
		return engine.Refusal(fmt.Errorf("a copy of the upper cluster of %q may be running: if there is one, stop its syncer", h.Owner))
	}
	return err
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

// PeerRuns reports whether another owner's syncer beats, which it does only while it reaches its lower cluster.
func (h *Heartbeat) PeerRuns(owner string) bool {
	last := h.last.Load()
	if last == nil {
		return false
	}
	p, known := last.peers[owner]
	return known && p.missed < gone
}

// Restores returns what the latest beat has shown. Until there is one, the lower cluster counts as just restored.
func (h *Heartbeat) Restores() (quarantined bool, lowerRestored time.Time) {
	if last := h.last.Load(); last != nil {
		return !last.quarantinedAt.IsZero(), last.lowerRestored
	}
	return false, h.Clock.Now()
}

// latest beats if no beat has had an outcome yet.
func (h *Heartbeat) latest(ctx context.Context) (_ *outcome, err error) {
	if h.last.Load() == nil {
		err = h.beat(ctx, true)
	}
	return h.last.Load(), err
}
