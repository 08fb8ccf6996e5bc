package controllerruntime

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tandem/tandem/assumecache"
)

// A registry holds the views of one cache, until their informers stop. A resource has a view for each namespace,
// version and form that is read.
type registry struct {
	mu    sync.RWMutex
	views []*view
	// written holds the resources that the client has ever written to.
	written map[schema.GroupResource]bool
	// expired is Stats.Expired of the views that have stopped, so that the total never falls.
	expired uint64
}

func newRegistry() *registry { return &registry{written: map[schema.GroupResource]bool{}} }

func (r *registry) add(v *view) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.views = append(r.views, v)
}

func (r *registry) remove(v *view) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.views = slices.DeleteFunc(r.views, func(other *view) bool { return other == v })
	r.expired += v.writes.Stats().Expired
}

func (r *registry) where(match func(*view) bool) (views []*view) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, v := range r.views {
		if match(v) {
			views = append(views, v)
		}
	}
	return views
}

// covering returns the views of t's resource that may hold objects of its namespace.
func (r *registry) covering(t target) []*view {
	return r.where(func(v *view) bool {
		return v.scope.resource.GroupResource() == t.resource.GroupResource() &&
			(v.scope.namespace == "" || v.scope.namespace == t.key.Namespace)
	})
}

func (r *registry) noteWrite(resource schema.GroupResource) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written[resource] = true
}

func (r *registry) hasWritten(resource schema.GroupResource) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.written[resource]
}

func (r *registry) stats() assumecache.Stats {
	r.mu.RLock()
	defer r.mu.RUnlock()
	total := assumecache.Stats{Expired: r.expired}
	for _, v := range r.views {
		stats := v.writes.Stats()
		total.Recorded += stats.Recorded
		total.Expired += stats.Expired
	}
	return total
}
