package controllerruntime

import (
	"maps"
	"sync"
	"sync/atomic"
)

// doubts holds the regions in which a view may be older than something that we did. A doubt ends when the informer
// reaches its version, or when a list that began after it has been laid over the store.
type doubts struct {
	// total counts the doubts of all views of a cache, so that a read need not look for its view while there are none.
	total *atomic.Int64

	mu   sync.Mutex
	open map[region]*doubt
}

// A doubt never changes. A later one for its region replaces it, and so outlives a list that was under way.
type doubt struct{ until string }

func (d *doubts) add(r region, until string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if earlier := d.open[r]; earlier == nil {
		d.total.Add(1)
	} else if reached(earlier.until, until) {
		until = earlier.until
	}
	d.open[r] = &doubt{until}
}

// where returns the doubts that match.
func (d *doubts) where(match func(region, *doubt) bool) map[region]*doubt {
	d.mu.Lock()
	defer d.mu.Unlock()
	found := map[region]*doubt{}
	for r, one := range d.open {
		if match(r, one) {
			found[r] = one
		}
	}
	return found
}

// end drops the doubts that match.
func (d *doubts) end(match func(region, *doubt) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := len(d.open)
	maps.DeleteFunc(d.open, match)
	d.total.Add(int64(len(d.open) - before))
}

// date gives a version to those of the doubts that are still open.
func (d *doubts) date(undated map[region]*doubt, version string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for r, one := range undated {
		if d.open[r] == one {
			d.open[r] = &doubt{version}
		}
	}
}
