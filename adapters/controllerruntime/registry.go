package controllerruntime

import (
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tandem/tandem/assumecache"
)

// A registry holds the views of one cache, until their informers stop. A resource has a view for each namespace,
// version and form that is read.
type registry struct {
	// prefix is what a server behind a gateway has in front of /api and /apis.
	prefix string
	// written has the GroupResource of each write that the client has ever made.
	written sync.Map
	// elected says that the manager has won an election, and that another process may have written to any resource.
	elected atomic.Bool

	mu    sync.RWMutex
	views []*view
}

func (r *registry) add(v *view) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.views = append(r.views, v)
}

func (r *registry) remove(v *view) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.views = slices.DeleteFunc(r.views, func(other *view) bool { return other == v })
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

func (r *registry) all() []*view { return r.where(func(*view) bool { return true }) }

// covering returns the views of t's resource that may hold objects of its namespace.
func (r *registry) covering(t target) []*view {
	return r.where(func(v *view) bool {
		return v.scope.resource.GroupResource() == t.resource.GroupResource() &&
			(v.scope.namespace == "" || v.scope.namespace == t.key.Namespace)
	})
}

// noteElection puts all views in doubt, since their informers may lack the last leader's writes.
func (r *registry) noteElection() {
	r.elected.Store(true)
	for _, v := range r.all() {
		v.overlay.doubt(region{}, unknownVersion)
	}
}

// mustStartFresh reports whether a new informer's first list has to be a consistent read.
func (r *registry) mustStartFresh(resource schema.GroupResource) bool {
	_, written := r.written.Load(resource)
	return written || r.elected.Load()
}

func (r *registry) stats() (total assumecache.Stats) {
	for _, v := range r.all() {
		total.Recorded += v.overlay.sweep(v.overlay.storeVersion(), v.scope.hasSelector())
	}
	return total
}
