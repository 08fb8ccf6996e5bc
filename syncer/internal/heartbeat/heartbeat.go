// Package heartbeat keeps a copy of the upper etcd from destroying its original's data. A copy has the same UIDs, so
// nothing on a claim tells the two apart.
//
// A running syncer advances a count in a Lease in each cluster, the upper one first. An upper cluster with a lower count
// than the lower cluster's has missed a beat: it was restored, or is one of two copies. Its syncer notes a quarantine
// in the lower Lease, and catches up. Nothing is destroyed during a quarantine.
//
//   - Replicas share one upper Lease, and never miss a beat.
//   - After a true restore one beat is missed, and the quarantine runs out.
//   - Two copies make each other miss beats, so the quarantine starts anew for as long as both run.
package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/record"
)

const (
	period = 10 * time.Second
	// quarantine is longer than an ordinary outage of the original. Only time with beats counts towards it, so it cannot
	// run out while the lower cluster is down and keeps the original from being heard.
	quarantine = time.Hour
)

// Heartbeat is safe for concurrent use. Beats that overlap are like those of two replicas.
type Heartbeat struct {
	Upper, Lower *cluster.Cluster
	Owner        string
	Clock        clock.WithTicker
	// Serves is written on the upper Lease, for package move.
	Serves record.Serves

	last atomic.Pointer[outcome]
}

// outcome is what the latest beat has shown.
type outcome struct {
	// count is in both Leases. It is zero until a beat has succeeded.
	count int32
	// refusal is why nothing may be destroyed, or "". It holds until expires.
	refusal string
	expires time.Time
	// answerDue is when the syncer that was running at our start has had its next beat. If it is the original of a copy
	// that was made after its last beat, only that next one shows it.
	answerDue time.Time
	// quarantinedAt is when this process learnt of the present quarantine, if there is one.
	quarantinedAt time.Time
	// contestedUntil is for how long another copy counts as running, after a beat of its own that we have missed.
	contestedUntil time.Time
	lowerRestored  time.Time
	// peers is never changed in place.
	peers map[string]peer
}

// Run beats, and returns an error that wraps cluster.ErrStartAfresh, or nil once ctx is done. Both clusters must have
// synced. It calls begun after the first attempt.
func (h *Heartbeat) Run(ctx context.Context, events *engine.Events, begun func()) error {
	ticker := h.Clock.NewTicker(period)
	defer ticker.Stop()
	for report := events.NewReport(); ; {
		err := h.beat(ctx, true)
		begun()
		switch last := h.last.Load(); {
		case errors.Is(err, cluster.ErrStartAfresh):
			return err
		case err != nil:
			klog.FromContext(ctx).V(2).Info("Cannot advance the Leases", "err", err)
		case last.refusal == "":
			report.Set(nil)
		case !h.Clock.Now().Before(last.answerDue):
			report.Set([]engine.Event{engine.Warning(record.DriverRef(), "DestructionPaused", "%s", last.refusal)})
		}
		select {
		case <-ticker.C():
		case <-ctx.Done():
			return nil
		}
	}
}

// Stop makes a last beat, which tells the next process that it need not wait for this one's answer.
func (h *Heartbeat) Stop(ctx context.Context) {
	if last := h.last.Load(); last != nil && last.refusal == "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = h.beat(ctx, false) // Then the next process waits.
	}
}

func (h *Heartbeat) beat(ctx context.Context, running bool) error {
	ctx, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	var o outcome
	if last := h.last.Load(); last != nil {
		o = *last
	}
	now := h.Clock.Now()
	o.refusal, o.expires = "", now.Add(2*period)
	overtaken := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	switch err := retry.OnError(retry.DefaultRetry, overtaken, func() error { return h.advance(ctx, &o, now, running) }); {
	case engine.Refused(err), apierrors.IsNotFound(err):
		o.refusal = fmt.Sprintf(
			"%q destroys no disk or snapshot without its Leases: %v: apply deploy/upper.yaml and deploy/lower.yaml", h.Owner, err)
	case err != nil:
		return err
	case o.refusal == "" && now.Before(o.answerDue):
		o.refusal, o.expires = fmt.Sprintf("%q waits a few seconds to hear from a syncer that did not stop before it started", h.Owner),
			o.answerDue
	}
	h.last.Store(&o)
	return nil
}

// advance reads the lower Lease first and writes it last. So an upper cluster that has missed nothing has at least its count.
func (h *Heartbeat) advance(ctx context.Context, o *outcome, now time.Time, running bool) error {
	below, above := h.lease(h.Lower, "lower"), h.lease(h.Upper, "upper")
	if err := below.read(ctx); err != nil {
		return err
	}
	others, err := above.readAmongOthers(ctx)
	if err != nil {
		return err
	}
	for _, l := range []*lease{below, above} {
		if count := l.count(); 0 < count && count < o.count {
			return fmt.Errorf(
				"the %s cluster: it has gone back in time, from beat %d to %d: %w", l.side, o.count, count, cluster.ErrStartAfresh)
		}
	}
	if o.count == 0 && below.Spec.HolderIdentity != nil {
		o.answerDue = now.Add(period * 3 / 2)
	}
	left := below.quarantineLeft(now)
	if above.count() < below.count() {
		// It is stored before the upper cluster catches up, since that wipes out the evidence.
		if left = quarantine; below.Spec.HolderIdentity != nil {
			o.contestedUntil = now.Add(3 * period)
		}
		if err := below.write(ctx, below.count(), left, now, running); err != nil {
			return err
		}
	}
	if above.count() > below.count()+1 {
		below.Spec.AcquireTime = &metav1.MicroTime{Time: now}
	}
	o.lowerRestored = ptr.Deref(below.Spec.AcquireTime, metav1.MicroTime{}).Time
	next := max(above.count(), below.count()+1)
	if err := above.write(ctx, next, 0, now, running); err != nil {
		return err
	}
	if err := below.write(ctx, next, left, now, running); err != nil {
		return err
	}
	if o.count, o.peers = next, h.peersIn(others, o.peers, now); left <= 0 {
		o.quarantinedAt = time.Time{}
	} else {
		o.quarantinedAt = cmp.Or(o.quarantinedAt, now)
		o.refusal = fmt.Sprintf("the upper cluster of %q was restored, or a copy of it runs beside it with a syncer of its own. "+
			"No disk or snapshot is destroyed until one of them has run alone for an hour: if there is a copy, stop its syncer", h.Owner)
	}
	return nil
}
