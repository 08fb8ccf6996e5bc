package fakecluster

import "k8s.io/apimachinery/pkg/runtime/schema"

// Snapshot is a backup of a cluster's etcd.
type Snapshot struct {
	version uint64
	entries map[schema.GroupVersionResource][]*entry
}

// Snapshot backs up every object, and no disk.
func (c *Cluster) Snapshot() Snapshot {
	c.mu.RLock()
	defer c.mu.RUnlock()
	s := Snapshot{version: c.version, entries: map[schema.GroupVersionResource][]*entry{}}
	for _, t := range c.tables {
		s.entries[t.resource] = t.selected(filter{})
		sortByKey(s.entries[t.resource])
	}
	return s
}

// Restore takes the cluster back to one of its snapshots, as a plain restore of
// etcd does. Objects get their old UIDs and versions, and later writes use
// versions again. Open watches close, and one that resumes at a version in the
// future sees nothing up to it. Disks stay as they are, the controllers look at
// everything anew, and observers hear nothing. With another cluster's snapshot,
// this one becomes a copy of that.
func (c *Cluster) Restore(s Snapshot) {
	for resource := range s.entries {
		c.table(resource)
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	c.version, c.pages.open = s.version, nil
	tables := c.tables
	for _, t := range tables {
		t.objects, t.history, t.forgotten = map[string]map[string]*entry{}, nil, s.version
		for _, e := range s.entries[t.resource] {
			t.put(keyOf(e.obj), e)
		}
		for _, w := range t.watchers {
			w.end()
		}
	}
	c.mu.Unlock()

	c.index, c.work = index{}, work{}
	for _, t := range tables {
		for _, e := range s.entries[t.resource] {
			c.track(keyOf(e.obj), e.obj, true)
		}
	}
}
