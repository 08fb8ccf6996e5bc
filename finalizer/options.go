package finalizer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
)

// Object is a pointer to any API object: typed, unstructured or metadata only.
type Object interface {
	metav1.Object
	runtime.Object
}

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

	// Clock defaults to the real clock.
	Clock clock.WithTicker
}

// A Blocker holds terminating objects. It must arrange for a held object to be looked at again: through Watch,
// through [Hold.RetryAfter], or through the host's own event handlers.
type Blocker[T Object] struct {
	// Cached answers from memory, without a request. It is optional, and its "free" is only leave to ask Live.
	Cached func(ctx context.Context, obj T) (Hold, error)

	// Live answers from the source of truth. It is required, and is asked only when no blocker's Cached holds obj.
	Live func(ctx context.Context, obj T) (Hold, error)

	// Watch calls wake with the key of each object whose answer may have changed, until stop is called. It is
	// optional and must not block.
	Watch func(wake func(cache.ObjectName)) (stop func(), err error)

	// forget drops what the blocker remembers of an object, once its answer has been used or the object is gone.
	forget func(cache.ObjectName)
}

// A Hold says what an object is waiting for. The zero value means that it is free.
type Hold struct {
	// By names what holds the object, such as "Pod default/web". Keep the order stable: a change is a new Event.
	By []string

	// More counts what else holds the object, beyond the names in By.
	More int

	// RetryAfter, if positive, is when to ask again even though nothing woke the object. Set alone, it means that
	// the answer is not known yet, and causes no Event.
	RetryAfter time.Duration
}

func (h Hold) named() bool { return len(h.By) > 0 || h.More != 0 }
func (h Hold) holds() bool { return h.named() || h.RetryAfter != 0 }

// A Cleanup is work that must be done before an object goes.
type Cleanup[T Object] struct {
	// Name stands for the cleanup in Events, errors and outcomes. It is required.
	Name string

	// Run does the work and returns zero and nil when it is done. A positive retryAfter says "not yet" without an
	// error. Every attempt starts again from the first cleanup, and may be given an outdated copy of an object that is
	// gone already, so Run must be safe to repeat and should know objects by UID.
	Run func(ctx context.Context, obj T) (retryAfter time.Duration, err error)
}

func (o Options[T]) validate(name string) error {
	if err := validateName(name); err != nil {
		return fmt.Errorf("name %q %w", name, err)
	}
	if !strings.Contains(name, "/") {
		return fmt.Errorf("name %q has no domain: use one like %q", name, "example.com/"+name)
	}
	// A former name needs no domain, since custom resources accept names without one.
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
