package controllerruntime

import "maps"

// doubt notes that the store may be older than something that we did in a region. That ends when the store reaches until,
// or when a list that began afterwards has been laid over it. The mark is new, so it outlives a list that is under way.
func (o *overlay) doubt(r region, until string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if earlier := o.doubts[r]; earlier != nil && reached(earlier.until, until) {
		until = earlier.until
	}
	o.doubts[r] = &mark{until: until}
}

func (o *overlay) openDoubts(match func(region) bool) map[region]*mark {
	o.mu.RLock()
	defer o.mu.RUnlock()
	open := map[region]*mark{}
	for r, d := range o.doubts {
		if match(r) && !reached(o.storeVersion(), d.until) {
			open[r] = d
		}
	}
	return open
}

func (o *overlay) endDoubts(answered map[region]*mark) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.doubts, func(r region, d *mark) bool { return answered[r] == d })
}
