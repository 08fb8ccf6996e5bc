package cluster

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// View reads one kind for one reconcile: from an API server's own answer where there is one, else from the cache.
type View[T Object] struct {
	Kind *Kind[T]
	// answers has nil for an object that the server does not have.
	answers map[cache.ObjectName]T
	// asked is the names that Get was given since Begin.
	asked []cache.ObjectName
}

// Begin starts a new round of Gets. The answers stay.
func (v *View[T]) Begin() { v.asked = nil }

// Get returns nil for an object that does not exist.
func (v *View[T]) Get(name cache.ObjectName) T {
	if !slices.Contains(v.asked, name) {
		v.asked = append(v.asked, name)
	}
	if obj, answered := v.answers[name]; answered {
		return obj
	}
	return v.Kind.Get(name)
}

// Live reports whether every Get of this round came from the API server.
func (v *View[T]) Live() bool {
	for _, name := range v.asked {
		if _, answered := v.answers[name]; !answered {
			return false
		}
	}
	return true
}

// ReadLive asks the API server for each name of this round that it has not answered for.
func (v *View[T]) ReadLive(ctx context.Context) error {
	for _, name := range v.asked {
		if _, answered := v.answers[name]; !answered {
			obj, err := v.Kind.Read(ctx, name)
			if err != nil {
				return err
			}
			v.Remember(name, obj)
		}
	}
	return nil
}

// Remember takes an answer that came by another way, such as that to a write.
func (v *View[T]) Remember(name cache.ObjectName, answer T) {
	if v.answers == nil {
		v.answers = map[cache.ObjectName]T{}
	}
	v.answers[name] = answer
}

// Write makes one request, and takes its answer as a live read.
func (v *View[T]) Write(ctx context.Context, verb record.Verb, obj T, patch string) (err error) {
	switch verb {
	case record.Create:
		obj, err = v.Kind.Create(ctx, obj)
	case record.Patch:
		obj, err = v.Kind.Patch(ctx, obj, patch, Skip)
	case record.PatchStatus:
		obj, err = v.Kind.Patch(ctx, obj, patch, Skip, "status")
	case record.PatchAndWake:
		obj, err = v.Kind.Patch(ctx, obj, patch, Deliver)
	case record.Delete:
		return v.Kind.Delete(ctx, obj)
	default:
		return errors.New("the step has no rule")
	}
	if err == nil {
		v.Remember(cache.MetaObjectToName(obj), obj)
	}
	return err
}

// Answers ranges over what the API server has said. An object is nil if it does not exist.
func (v *View[T]) Answers() iter.Seq2[cache.ObjectName, T] { return maps.All(v.answers) }

// ForgetAbsences drops the answers that an object does not exist.
func (v *View[T]) ForgetAbsences() {
	var none T
	maps.DeleteFunc(v.answers, func(_ cache.ObjectName, obj T) bool { return obj == none })
}

// Forget drops the answers.
func (v *View[T]) Forget() { v.answers = nil }
