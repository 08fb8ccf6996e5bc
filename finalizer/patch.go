package finalizer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/internal/informers"
)

// A PatchFunc sends a JSON merge patch for obj, the object that was given to [Guard.Reconcile], and returns the
// server's answer, by which the guard notices an admission webhook that undid the write.
//
// Decode the answer into a new object. If the function returns nil, or obj itself with its version unchanged, the guard
// has no answer to judge, and takes the write on trust.
//
// A merge patch replaces all finalizers, so a function of your own needs objects that show them all. Those of
// [PatchNamespaced], [PatchClusterScoped] and [PatchWith] send the change as a JSON patch that the server checks.
//
// When the patch removes an object's last finalizer, the object is gone, and the answer still has the old version.
type PatchFunc[T Object] func(ctx context.Context, obj T, patch []byte) (T, error)

// PatchNamespaced makes a [PatchFunc] from a function that returns the client for a namespace:
//
//	PatchNamespaced(clientset.CoreV1().ResourceQuotas)
//	PatchNamespaced(dynamicClient.Resource(gvr).Namespace)
//	PatchNamespaced(metadataClient.Resource(gvr).Namespace)
func PatchNamespaced[T Object, C interface {
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
}](client func(namespace string) C) PatchFunc[T] {
	if client == nil {
		return nil // New refuses it.
	}
	return sender[T](func(ctx context.Context, obj T, patchType types.PatchType, patch []byte) (T, error) {
		return client(obj.GetNamespace()).Patch(ctx, obj.GetName(), patchType, patch, metav1.PatchOptions{})
	}).tested
}

// PatchClusterScoped makes a [PatchFunc] from the client of a kind that has no namespaces:
//
//	PatchClusterScoped(clientset.CoreV1().PersistentVolumes())
//	PatchClusterScoped(dynamicClient.Resource(gvr))
//	PatchClusterScoped(metadataClient.Resource(gvr))
func PatchClusterScoped[T Object, C interface {
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
}](client C) PatchFunc[T] {
	if informers.IsNil(client) {
		return nil // New refuses it.
	}
	return PatchNamespaced[T](func(string) C { return client })
}

// PatchWith makes a [PatchFunc] from controller-runtime's client. Pass its Patch method and client.RawPatch.
// That client writes the answer into its argument, so it is given a copy, and the object may be a cache's own.
func PatchWith[T, O Object, Patch, Option any](send func(context.Context, O, Patch, ...Option) error, raw func(types.PatchType, []byte) Patch) PatchFunc[T] {
	if send == nil || raw == nil {
		return nil // New refuses it.
	}
	return sender[T](func(ctx context.Context, obj T, patchType types.PatchType, patch []byte) (T, error) {
		answer := obj.DeepCopyObject().(T)
		target, ok := Object(answer).(O)
		if !ok {
			return obj, fmt.Errorf("the client takes %v, not %T", reflect.TypeFor[O](), obj)
		}
		return answer, send(ctx, target, raw(patchType, patch))
	}).tested
}

// errOutdated tells a conflict on the guard's own write from one that a cleanup met.
var errOutdated = errors.New("the copy decided on is out of date")

// An undoneError is a write that the server accepted, and whose answer shows that it did not happen.
type undoneError struct {
	// version is that of the answer. It is new if the webhook changed something else.
	version string
	cause   string
}

func (e *undoneError) Error() string {
	return "the server accepted the patch, but " + e.cause + ": have the mutating webhook or policy responsible leave this finalizer alone"
}

// Fake clients leave both preconditions empty.
type preconditions struct {
	UID             types.UID `json:"uid,omitempty"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
}

type mergePatch struct {
	Metadata struct {
		preconditions
		Finalizers []string `json:"finalizers"`
	} `json:"metadata"`
}

// write replaces obj's finalizers. latest is the server's answer if there is one, also beside an undoneError, and
// otherwise obj.
func (g *Guard[T]) write(ctx context.Context, obj T, finalizers []string) (latest T, gone bool, err error) {
	var change mergePatch
	change.Metadata.preconditions, change.Metadata.Finalizers = preconditions{obj.GetUID(), obj.GetResourceVersion()}, finalizers
	patch, _ := json.Marshal(change) // Strings always marshal.
	name, version := obj.GetName(), obj.GetResourceVersion()
	answer, err := contain(ctx, func() (T, error) { return g.patch(ctx, obj, patch) })
	switch {
	case isGone(err, name):
		return obj, true, nil
	case apierrors.IsConflict(err):
		g.conflicts.Add(1)
		return obj, false, fmt.Errorf("%w: %w", errOutdated, err)
	case err != nil:
		return obj, false, err
	case informers.IsNil(answer) || answer.GetName() != name || sameObject(answer, obj) && answer.GetResourceVersion() == version:
		return obj, false, nil
	default:
		return answer, false, g.checkAnswer(answer, slices.Contains(finalizers, g.name))
	}
}

// checkAnswer returns an error unless answer has the finalizer just if that is wanted, and has no former name.
func (g *Guard[T]) checkAnswer(answer T, wanted bool) error {
	finalizers := answer.GetFinalizers()
	if wanted && !slices.Contains(finalizers, g.name) {
		return &undoneError{answer.GetResourceVersion(), "stored the object without " + g.name}
	}
	for _, name := range finalizers {
		if g.isFormer(name) || name == g.name && !wanted {
			return &undoneError{answer.GetResourceVersion(), "kept " + name + " on the object"}
		}
	}
	return nil
}

// isGone tells a missing object from a missing resource, which a client with a wrong path also reports as NotFound.
func isGone(err error, name string) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}
