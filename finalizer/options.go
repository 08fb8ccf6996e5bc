package finalizer

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
)

// Options configures a [Guard]. With the zero value it protects every object and releases it as soon as it is deleted.
type Options[T Object] struct {
	// Selector says which live objects get the finalizer, judging by the object alone. An object that has the
	// finalizer keeps it, and is released as usual, whatever Selector says later. The default selects every object.
	Selector func(T) bool

	// Blockers hold a terminating object. No cleanup runs until all of them call it free.
	Blockers []Blocker[T]

	// Cleanups run in order, each once the one before it is done. The release follows the last.
	Cleanups []Cleanup[T]

	// FormerNames are names this finalizer used to have. On a live object they are swapped for the present name in
	// one write. On a terminating object they hold it like the present name and are removed with it.
	FormerNames []string

	// ReleaseOnly stops all writes to live objects. Terminating objects are handled as usual.
	ReleaseOnly bool

	// Recorder gets one Event for each new reason why an object is held. The default records nothing.
	Recorder Recorder

	// Reasons replaces the reasons of those Events.
	Reasons Reasons

	// Kind is the objects' kind, for Events. It is needed where neither the objects nor the recorder's scheme tell it,
	// as with the metadata client: kubectl describe does not find an Event about a PartialObjectMetadata.
	Kind schema.GroupVersionKind

	// Clock defaults to the real clock.
	Clock clock.WithTicker
}

func (o Options[T]) validate(name string) error {
	if err := validateName(name); err != nil {
		return fmt.Errorf("name %q %w", name, err)
	}
	if !strings.Contains(name, "/") && isBuiltIn(reflect.TypeFor[T]()) {
		return fmt.Errorf("name %q has no domain, which built-in kinds require: use one like %q", name, "example.com/"+name)
	}
	if !o.Kind.Empty() && (o.Kind.Version == "" || o.Kind.Kind == "") {
		return fmt.Errorf("Options.Kind %q lacks a version or a kind", o.Kind)
	}
	for i, former := range o.FormerNames {
		if err := validateName(former); err != nil {
			return fmt.Errorf("Options.FormerNames[%d] %q %w", i, former, err)
		}
		if former == name {
			return fmt.Errorf("Options.FormerNames[%d] %q is the present name", i, former)
		}
	}
	for i, blocker := range o.Blockers {
		if blocker.Live == nil {
			return fmt.Errorf("Options.Blockers[%d].Live is nil: only a live read may call an object free", i)
		}
	}
	for i, cleanup := range o.Cleanups {
		if cleanup.Name == "" {
			return fmt.Errorf("Options.Cleanups[%d].Name is empty", i)
		}
		if cleanup.Run == nil {
			return fmt.Errorf("Options.Cleanups[%d].Run is nil", i)
		}
	}
	return nil
}

func isBuiltIn(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && strings.HasPrefix(t.Elem().PkgPath(), "k8s.io/api/")
}

func validateName(name string) error {
	if problems := validation.IsQualifiedName(name); len(problems) > 0 {
		return fmt.Errorf("is invalid: %s", strings.Join(problems, "; "))
	}
	reserved := []string{string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	if slices.Contains(reserved, name) {
		return errors.New("belongs to Kubernetes")
	}
	return nil
}
