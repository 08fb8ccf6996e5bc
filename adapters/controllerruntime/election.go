package controllerruntime

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// A candidate is a manager with leader election. A standby's informers may lag behind the last leader's writes, so its
// caches are put in doubt before anything starts that waited for the election. controller-runtime has no hook for that
// moment, and starts those runnables all at once, so each is wrapped.
type candidate struct {
	manager.Manager
	elected chan struct{}

	mu sync.Mutex
	// caches holds those that have not been told of the election: the manager's, and those of added clusters.
	caches []*adaptedCache
}

func newCandidate(mgr manager.Manager) (manager.Manager, error) {
	c := &candidate{Manager: mgr, elected: make(chan struct{}), caches: []*adaptedCache{mgr.GetCache().(*adaptedCache)}}
	return c, c.Add(manager.RunnableFunc(func(ctx context.Context) error {
		select {
		case <-mgr.Elected():
			close(c.elected)
		case <-ctx.Done():
		}
		return nil
	}))
}

func (c *candidate) Elected() <-chan struct{} { return c.elected }

// Add tells runnables apart as controller-runtime does.
func (c *candidate) Add(r manager.Runnable) error {
	switch typed := r.(type) {
	case interface{ GetCache() cache.Cache }:
		if adapted, ok := typed.GetCache().(*adaptedCache); ok {
			c.mu.Lock()
			c.caches = append(c.caches, adapted)
			c.mu.Unlock()
		}
	case webhook.Server:
	case manager.LeaderElectionRunnable:
		if typed.NeedLeaderElection() {
			r = leaderRunnable{r, c}
		}
	default:
		r = leaderRunnable{r, c}
	}
	return c.Manager.Add(r)
}

func (c *candidate) noteElection() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, adapted := range c.caches {
		adapted.views.noteElection()
	}
	c.caches = nil
}

// A leaderRunnable is one that starts only once the election is won.
type leaderRunnable struct {
	manager.Runnable
	candidate *candidate
}

func (r leaderRunnable) Start(ctx context.Context) error {
	r.candidate.noteElection()
	return r.Runnable.Start(ctx)
}

// Warmup lets a controller start its informers on a standby.
func (r leaderRunnable) Warmup(ctx context.Context) error {
	if warm, ok := r.Runnable.(interface{ Warmup(context.Context) error }); ok {
		return warm.Warmup(ctx)
	}
	return nil
}
