package driver

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

const indexByTopic = record.KeyPrefix + "topics"

type typedKind[T cluster.Object] struct {
	*cluster.Kind[T]
	which  plan.Objects
	topics func(T) []string
}

// Add makes a kind known. topics may be nil. An informer keeps that function for good, so it must keep no syncer alive.
func Add[T cluster.Object](c *Clusters, which plan.Objects, k *cluster.Kind[T], topics func(T) []string) error {
	if topics == nil {
		c.kinds[which] = typedKind[T]{k, which, func(T) []string { return nil }}
		return nil
	}
	c.kinds[which] = typedKind[T]{k, which, topics}
	return k.AddIndex(indexByTopic, func(obj T) ([]string, error) { return slices.DeleteFunc(topics(obj), unindexed), nil })
}

func unindexed(topic string) bool { return strings.HasPrefix(topic, gather.Unindexed) }

// present leaves out nil.
func present[T cluster.Object](objs ...T) (all []loop.Object) {
	var none T
	for _, obj := range objs {
		if obj != none {
			all = append(all, obj)
		}
	}
	return all
}

func (k typedKind[T]) Find(key loop.Key) []loop.Object {
	switch {
	case key.Topic == "":
		return present(k.Get(key.Name))
	case key.Topic == loop.All:
		return present(k.List()...)
	case unindexed(key.Topic):
		return present(slices.DeleteFunc(k.List(), func(obj T) bool { return !slices.Contains(k.topics(obj), key.Topic) })...)
	}
	return present(k.ByIndex(indexByTopic, key.Topic)...)
}

func (k typedKind[T]) Observed(key loop.Key) loop.Object {
	return cmp.Or(present(k.Kind.Observed(key.Name))...)
}

func (k typedKind[T]) read(ctx context.Context, key loop.Key) ([]loop.Object, error) {
	if key.Topic == loop.All {
		all, err := k.ReadAll(ctx, key.Name.Namespace)
		return present(record.Sorted(all)...), err
	}
	obj, err := k.Read(ctx, key.Name)
	return present(obj), err
}

func (k typedKind[T]) write(ctx context.Context, d plan.Decision) (_ loop.Object, err error) {
	var answer T
	switch obj := d.Object.(T); d.Step.Rule().Verb {
	case record.Create:
		answer, err = k.Create(ctx, obj)
	case record.Ensure:
		err = k.Ensure(ctx, obj)
	case record.Patch:
		answer, err = k.Patch(ctx, obj, d.Patch, cluster.Skip)
	case record.PatchStatus:
		answer, err = k.Patch(ctx, obj, d.Patch, cluster.Skip, "status")
	case record.PatchAndWake:
		answer, err = k.Patch(ctx, obj, d.Patch, cluster.Deliver)
	case record.Delete:
		err = k.Delete(ctx, obj)
	}
	return cmp.Or(present(answer)...), err
}

func (k typedKind[T]) keysOf(obj loop.Object) []loop.Key {
	return loop.KeysOf(k.which, obj, k.topics(obj.(T)))
}

func (k typedKind[T]) watch(announce func(Event)) error {
	return k.Watch(cluster.Handler[T]{
		Changed: func(obj T, deleted bool) {
			announce(Event{Kind: k.which, Object: obj, Keys: k.keysOf(obj), Deleted: deleted})
		},
		Vanished: func(name cache.ObjectName) { announce(Event{Keys: []loop.Key{{Kind: k.which, Name: name}}}) },
	})
}
