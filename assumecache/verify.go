package assumecache

import (
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/informers"
)

// This file refuses the arguments that would make the cache lie. client-go's fake clientset gives objects neither a UID
// nor a version, so a missing one is a fault only where the cache's other copies have one.

// keyOf checks what can be checked of an argument by itself.
func keyOf[T metav1.Object](obj T) (cache.ObjectName, error) {
	if informers.IsNil(obj) {
		return cache.ObjectName{}, errors.New("assumecache: the object is nil")
	}
	key := cache.ObjectName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if key.Name == "" {
		return key, errors.New("assumecache: the object has no name: pass the server's answer to a successful write")
	}
	return key, nil
}

func checkDistinct[T metav1.Object](parts []entry[T]) error {
	if len(parts) < 2 {
		return nil
	}
	seen := keySet{}
	for i := range parts {
		if seen.Has(parts[i].key) {
			return fmt.Errorf("assumecache: %s is given twice: assume one copy with all changes", parts[i].key)
		}
		seen.Insert(parts[i].key)
	}
	return nil
}

// traits are what all objects of one informer have in common. The zero value stands for an informer not yet heard from.
type traits struct {
	goType reflect.Type
	// kind is empty where the Go type says it, or nothing does.
	kind      schema.GroupVersionKind
	versioned bool
}

func traitsOf(obj metav1.Object) traits {
	t := traits{goType: reflect.TypeOf(obj), versioned: obj.GetResourceVersion() != ""}
	switch obj := obj.(type) {
	case *unstructured.Unstructured:
		t.kind = obj.GroupVersionKind()
	case *metav1.PartialObjectMetadata:
		if obj.Kind != "PartialObjectMetadata" {
			t.kind = obj.GroupVersionKind()
		}
	}
	return t
}

const subresourceAdvice = "after a write to a subresource such as scale, read the object and record that"

func (t traits) checkKind(key cache.ObjectName, want traits) error {
	switch {
	case want.goType != nil && t.goType != want.goType:
		return fmt.Errorf("assumecache: %s is a %v, but the informer holds %v: %s", key, t.goType, want.goType, subresourceAdvice)
	case t.kind.Kind != "" && want.kind.Kind != "" && t.kind != want.kind:
		return fmt.Errorf("assumecache: %s is of %q, but the informer holds %q: %s", key, t.kind, want.kind, subresourceAdvice)
	case t.kind.Group == "autoscaling" && t.kind.Kind == "Scale":
		return fmt.Errorf("assumecache: %s is a Scale, which no informer holds: %s", key, subresourceAdvice)
	default:
		return nil
	}
}

// checkSameKind is checkKind for a copy of base. It spares the usual case, in which the Go type says the kind, the traits of both.
func checkSameKind(key cache.ObjectName, obj, base metav1.Object) error {
	switch obj.(type) {
	case *unstructured.Unstructured, *metav1.PartialObjectMetadata:
	default:
		if reflect.TypeOf(obj) == reflect.TypeOf(base) {
			return nil
		}
	}
	return traitsOf(obj).checkKind(key, traitsOf(base))
}

// verify returns an error if obj cannot stand for the result of a write to key.
func (c *Cache[T]) verify(v verb, key cache.ObjectName, obj T) error {
	known, want := c.store.object(key), c.traits
	if known != nil {
		want = traitsOf(known)
	}
	if e := c.overlay.writes.Items[key]; e != nil {
		known = e.obj
	}
	got := traitsOf(obj)
	if err := got.checkKind(key, want); err != nil {
		return err
	}
	// The server gives a dry run's object a UID and a creation time, and no version.
	stamped := want.versioned || want.goType == nil && !obj.GetCreationTimestamp().Time.IsZero()
	if v != remove && !got.versioned && obj.GetUID() != "" && stamped {
		return fmt.Errorf("assumecache: %s has a UID and no resource version, like the answer to a dry run: record only writes that were stored", key)
	}
	if known == nil || v == create {
		return nil
	}
	advice := "pass the server's answer"
	if v == remove {
		advice = "pass the copy that was read before the delete"
	}
	switch {
	case obj.GetUID() == "" && known.GetUID() != "":
		return fmt.Errorf("assumecache: %s has no UID, and a name alone may stand for another object by now: %s", key, advice)
	case !got.versioned && known.GetResourceVersion() != "" && (v != remove || !sameUID(obj, known)):
		return fmt.Errorf("assumecache: %s has no resource version, so it cannot be told from an older or newer copy: %s", key, advice)
	case v == update && obj.GetGeneration() == 0 && known.GetGeneration() > 0 && sameUID(obj, known) && newer(obj.GetResourceVersion(), known.GetResourceVersion()):
		// Through the metadata client, nothing else tells a Scale from its object.
		return fmt.Errorf("assumecache: %s lacks the generation that the object has, so it is not the whole object: %s", key, subresourceAdvice)
	default:
		return nil
	}
}
