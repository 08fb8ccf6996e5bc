package placement

import "time"

// longestPause is a multiple of the first.
const longestPause = 4

// pause is the latest time in which a class showed no room because of a refusal.
type pause struct {
	until time.Time
	// latest is how far further refusals can put off the end.
	latest time.Time
	length time.Duration
}

// turnLeft is how much longer room is shown whatever is refused. Each pause is followed by as long as the first lasted.
func (p pause) turnLeft(now time.Time, first time.Duration) time.Duration {
	if now.Before(p.until) {
		return 0
	}
	return max(p.until.Add(first).Sub(now), 0)
}

// refused returns the pause after one more refusal.
func (p pause) refused(now time.Time, first time.Duration) pause {
	switch {
	case now.Before(p.until):
		// The scheduler needs time to place this claim's pod too.
		p.until = p.until.Add(max(0, min(now.Add(first).Sub(p.until), p.latest.Sub(p.until))))
		return p
	case p.turnLeft(now, first) > 0:
		return p // It is the turn of the claims that were kept away, whose namespaces may have quota.
	case now.After(p.until.Add(2 * longestPause * first)):
		p.length = 0
	}
	length := min(max(2*p.length, first), longestPause*first)
	return pause{until: now.Add(length), latest: now.Add(length + first), length: length}
}

func (c *Controller) pauseOf(class string) pause {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pauses[class]
}

// pauseClass withdraws a class's room for a while, so that the claim which is handed back goes elsewhere.
func (c *Controller) pauseClass(class string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauses[class] = c.pauses[class].refused(c.Clock.Now(), c.Waits.Pause)
	c.classQueue.Add(class)
}

// RoomShownFor says for how long a refusal would leave a class's room as it is.
func (c *Controller) RoomShownFor(class string) time.Duration {
	return c.pauseOf(class).turnLeft(c.Clock.Now(), c.Waits.Pause)
}

// Served keeps the next pause short: the lower cluster does take claims of the class.
func (c *Controller) Served(class string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p, found := c.pauses[class]; found {
		p.length = 0
		c.pauses[class] = p
	}
}
