package finalizer

import "time"

const (
	minEventGap = 5 * time.Second
	maxEventGap = 5 * time.Minute
)

// A notice is the content of an Event. The zero value stands for none.
type notice struct {
	eventType, reason, message string
	blocked                    bool // It is a DeletionBlocked, whatever the host calls that.
}

// A throttle spaces one object's Events while its referrers come and go. Each would otherwise be news, and client-go's
// recorder, which allows an object 25 Events and then one in five minutes, would drop the Warning that matters.
type throttle struct {
	last notice
	gap  time.Duration
	next time.Time // No DeletionBlocked follows another before it.
}

// admit reports whether to record n now. If n is news that has to wait, it says how long.
func (t *throttle) admit(n notice, now time.Time) (send bool, wait time.Duration) {
	if n == (notice{}) || n == t.last {
		return false, 0
	}
	if n.blocked && t.last.blocked {
		if now.Before(t.next) {
			return false, t.next.Sub(now)
		}
		t.gap = min(max(2*t.gap, minEventGap), maxEventGap)
		t.next = now.Add(t.gap)
	}
	t.last = n
	return true, 0
}
