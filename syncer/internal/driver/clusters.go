// Package driver runs loops on real clusters. [Clusters] gives them the informers and the API servers, and a [Table] has one
// loop for each key of a controller.
//
// Invariants:
//   - A key is woken by any change of an object that its latest decision asked for, or that would have been in an answer.
//   - Our own writes wake the other keys at once, and not the one that wrote, which has gone on from the answer.
package driver

import (
	"context"
	"errors"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Event says that an object has changed.
type Event struct {
	Kind plan.Objects
	// Object is its state before or after. It is nil if only Keys are known.
	Object loop.Object
	Keys   []loop.Key
	// Deleted is set if a watch has seen the deletion itself. A relist shows no more than an absence.
	Deleted bool
	// writer points to the name in the entry whose write this was, if it does not come from an informer.
	writer *string
}

// Clusters is both clusters, as a loop.Cache. Add every kind and every listener before Watch.
type Clusters struct {
	kinds     map[plan.Objects]kind
	listeners []func(Event)
}

// kind hides the type of a cluster.Kind.
type kind interface {
	loop.Cache
	read(context.Context, loop.Key) ([]loop.Object, error)
	write(context.Context, plan.Decision) (loop.Object, error)
	keysOf(loop.Object) []loop.Key
	watch(announce func(Event)) error
}

// New adds an index to the informers of claims and volumes.
func New(upper, lower *cluster.Cluster) (*Clusters, error) {
	c := &Clusters{kinds: map[plan.Objects]kind{}}
	volumeTopics := gather.VolumeTopics(record.NewReader())
	return c, errors.Join(
		Add(c, plan.TheUpperClaim, upper.Claims, gather.ClaimTopics),
		Add(c, plan.TheLowerClaim, lower.Claims, gather.ClaimTopics),
		Add(c, plan.TheUpperVolume, upper.Volumes, volumeTopics),
		Add(c, plan.TheLowerVolume, lower.Volumes, volumeTopics),
		Add(c, plan.TheUpperClass, upper.Classes, nil),
		Add(c, plan.TheLowerClass, lower.Classes, nil),
		Add(c, plan.TheLowerNamespace, lower.Namespaces, nil),
	)
}

// Find implements loop.Cache.
func (c *Clusters) Find(key loop.Key) []loop.Object { return c.kinds[key.Kind].Find(key) }

// Observed implements loop.Cache.
func (c *Clusters) Observed(key loop.Key) loop.Object { return c.kinds[key.Kind].Observed(key) }

// Listen adds a function that hears of every event. It must not block.
func (c *Clusters) Listen(listener func(Event)) { c.listeners = append(c.listeners, listener) }

// Watch adds the handlers.
func (c *Clusters) Watch() (err error) {
	for _, k := range c.kinds {
		err = errors.Join(err, k.watch(c.Announce))
	}
	return err
}

// Announce passes an event to the listeners.
func (c *Clusters) Announce(e Event) {
	for _, listener := range c.listeners {
		listener(e)
	}
}
