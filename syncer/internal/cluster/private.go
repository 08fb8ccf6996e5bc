package cluster

import (
	"context"
	"errors"
	"sync/atomic"

	"k8s.io/client-go/tools/cache"
)

// Private is a kind that only one capability needs, with an informer of the syncer's own. Cluster.Synced leaves it
// out, so claims are served even if it lacks its permission or its CRD.
type Private[T Object] struct {
	*Kind[T]
	// failed has the informer's latest error that AwaitSync has not taken.
	failed    chan error
	hasFailed atomic.Bool
}

// NewPrivate starts nothing. The cluster's Close covers it.
func NewPrivate[T Object](c *Cluster, informer cache.SharedIndexInformer, client func(namespace string) Client[T]) (*Private[T], error) {
	own := &Cluster{counters: c.counters, clock: c.clock}
	c.detach = append(c.detach, own.Close)
	p := &Private[T]{Kind: &Kind[T]{client: client}, failed: make(chan error, 1)}
	err := informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		cache.DefaultWatchErrorHandler(ctx, r, err)
		p.hasFailed.Store(true)
		select {
		case p.failed <- err:
		default:
		}
	})
	return p, errors.Join(err, p.open(own, informer))
}

// Synced reports whether the cache has filled.
func (p *Private[T]) Synced() bool { return p.informer.HasSynced() }

// Tried reports whether the cache has filled, or an attempt to fill it has failed.
func (p *Private[T]) Tried() bool { return p.Synced() || p.hasFailed.Load() }

// Run runs the informer until ctx is done.
func (p *Private[T]) Run(ctx context.Context) { p.informer.RunWithContext(ctx) }

// AwaitSync reports whether the cache has filled before ctx ended. It tells of each attempt that fails.
func (p *Private[T]) AwaitSync(ctx context.Context, failed func(error)) bool {
	for synced := p.informer.HasSyncedChecker(); ; {
		select {
		case <-synced.Done():
			return true
		case err := <-p.failed:
			failed(err)
		case <-ctx.Done():
			return false
		}
	}
}
