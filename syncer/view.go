package syncer

import (
	"context"
	"slices"

	"k8s.io/client-go/tools/cache"
)

// view reads one kind for one reconcile: from an API server's own answer where there is one, else from the cache.
type view[T apiObject] struct {
	kind *kind[T]
	// answers has nil for an object that the server does not have.
	answers map[cache.ObjectName]T
	// asked is the names that the latest world depends on.
	asked []cache.ObjectName
}

func (v *view[T]) get(name cache.ObjectName) T {
	if !slices.Contains(v.asked, name) {
		v.asked = append(v.asked, name)
	}
	if obj, answered := v.answers[name]; answered {
		return obj
	}
	return v.kind.get(name)
}

// live returns object if the server has answered for every name that was asked.
func (v *view[T]) live(object objects) objects {
	for _, name := range v.asked {
		if _, answered := v.answers[name]; !answered {
			return 0
		}
	}
	return object
}

func (v *view[T]) remember(name cache.ObjectName, answer T) {
	if v.answers == nil {
		v.answers = map[cache.ObjectName]T{}
	}
	v.answers[name] = answer
}

func (v *view[T]) confirm(ctx context.Context) error {
	for _, name := range v.asked {
		if _, answered := v.answers[name]; !answered {
			obj, err := v.kind.read(ctx, name)
			if err != nil {
				return err
			}
			v.remember(name, obj)
		}
	}
	return nil
}
