package fakecluster

import (
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/cache"
)

// The methods in this file need Cluster.writing. They own the objects that
// they are given, and the objects that they return are read-only.

func (c *Cluster) create(w writer, t *table, obj Object) (Object, error) {
	if err := c.admitInto(t, obj); err != nil {
		return nil, err
	}
	if obj.GetName() == "" && obj.GetGenerateName() != "" {
		for obj.GetName() == "" || t.entry(keyOf(obj)) != nil {
			obj.SetName(c.newName(obj.GetGenerateName()))
		}
	}
	c.initialize(t, obj)
	if errs := t.check(obj, nil); len(errs) > 0 {
		return nil, t.invalid(obj.GetName(), errs...)
	}
	if obj.GetResourceVersion() != "" {
		return nil, apierrors.NewInternalError(errors.New("resourceVersion should not be set on objects to be created"))
	}
	if t.entry(keyOf(obj)) != nil {
		return nil, apierrors.NewAlreadyExists(t.resource.GroupResource(), obj.GetName())
	}
	c.commit(w, t, keyOf(obj), obj)
	return obj, nil
}

// insert creates an object that is known to be valid and new.
func (c *Cluster) insert(w writer, t *table, obj Object) {
	c.initialize(t, obj)
	c.commit(w, t, keyOf(obj), obj)
}

func (c *Cluster) initialize(t *table, obj Object) {
	obj.SetUID(c.newUID())
	obj.SetCreationTimestamp(*now())
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
	setDefaults(obj)
	if t.initialize != nil {
		t.initialize(c, obj)
	}
}

// admitInto refuses a new object whose namespace is missing or on its way out.
func (c *Cluster) admitInto(t *table, obj Object) error {
	if obj.GetNamespace() == "" {
		return nil
	}
	key := cache.ObjectName{Name: obj.GetNamespace()}
	namespace := stored[*corev1.Namespace](c.namespaces, key)
	if namespace == nil {
		return c.namespaces.notFound(key)
	}
	if namespace.DeletionTimestamp == nil {
		return nil
	}
	err := apierrors.NewForbidden(t.resource.GroupResource(), obj.GetName(),
		fmt.Errorf("unable to create new content in namespace %s because it is being terminated", key.Name))
	err.ErrStatus.Details.Causes = append(err.ErrStatus.Details.Causes, terminatingCause(key.Name))
	return err
}

func (c *Cluster) update(w writer, t *table, subresource string, obj Object) (Object, error) {
	key := keyOf(obj)
	old := t.entry(key).object()
	if old == nil {
		return nil, t.notFound(key)
	}
	if uid := obj.GetUID(); uid != "" && uid != old.GetUID() {
		return nil, t.failedPrecondition(key, "UID", string(uid), string(old.GetUID()))
	}
	return c.replace(w, t, subresource, obj, old)
}

// replace is what an update and a patch have in common.
func (c *Cluster) replace(w writer, t *table, subresource string, obj, old Object) (Object, error) {
	if version := obj.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
		return nil, apierrors.NewConflict(t.resource.GroupResource(), old.GetName(),
			errors.New("the object has been modified; please apply your changes to the latest version and try again"))
	}
	setDefaults(obj)
	keepSystemFields(obj, old)
	if err := t.keepOtherParts(subresource, obj, old); err != nil {
		return nil, err
	}
	if errs := t.check(obj, old); len(errs) > 0 {
		return nil, t.invalid(obj.GetName(), errs...)
	}
	if claim, ok := obj.(*corev1.PersistentVolumeClaim); ok {
		if err := c.admitResize(claim, old.(*corev1.PersistentVolumeClaim)); err != nil {
			return nil, apierrors.NewForbidden(t.resource.GroupResource(), obj.GetName(), err)
		}
	}
	if equality.Semantic.DeepEqual(obj, old) {
		return old, nil
	}
	c.save(w, t, obj)
	return obj, nil
}

// save stores a changed object, or removes it if nothing holds it any more. In
// that case obj keeps its old version, and no watch ever sees it.
func (c *Cluster) save(w writer, t *table, obj Object) {
	if obj.GetDeletionTimestamp() != nil && !held(obj) {
		c.commit(w, t, keyOf(obj), nil)
		return
	}
	if volume, ok := obj.(*corev1.PersistentVolume); ok && volume.Status.Phase != c.volume(volume.Name).Status.Phase {
		volume.Status.LastPhaseTransitionTime = now()
	}
	c.commit(w, t, keyOf(obj), obj)
}

func keepSystemFields(obj, old Object) {
	obj.SetResourceVersion(old.GetResourceVersion())
	obj.SetGeneration(old.GetGeneration())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	if obj.GetUID() == "" {
		obj.SetUID(old.GetUID())
	}
	if old.GetDeletionTimestamp() != nil {
		obj.SetDeletionTimestamp(old.GetDeletionTimestamp())
	}
	if obj.GetDeletionGracePeriodSeconds() == nil {
		obj.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	}
}

// keepOtherParts undoes the changes that the subresource does not own.
func (t *table) keepOtherParts(subresource string, obj, old Object) error {
	keep := func(part string) {
		if to := reflect.ValueOf(obj).Elem().FieldByName(part); to.IsValid() {
			to.Set(reflect.ValueOf(old).Elem().FieldByName(part))
		}
	}
	_, isNamespace := obj.(*corev1.Namespace)
	switch {
	case subresource == "status":
		keep("Spec")
	case subresource == "" && isNamespace:
		keep("Spec")
		keep("Status")
	case subresource == "", subresource == "finalize" && isNamespace:
		keep("Status")
	default:
		return t.unsupported(subresource)
	}
	return nil
}

func (t *table) notFound(key cache.ObjectName) error {
	return apierrors.NewNotFound(t.resource.GroupResource(), key.Name)
}

func (t *table) invalid(name string, errs ...*field.Error) error {
	return apierrors.NewInvalid(t.resource.GroupVersion().WithKind(t.name).GroupKind(), name, errs)
}

func (t *table) unsupported(action string) error {
	return apierrors.NewMethodNotSupported(t.resource.GroupResource(), action)
}

func (t *table) failedPrecondition(key cache.ObjectName, what, wanted, found string) error {
	return apierrors.NewConflict(t.resource.GroupResource(), key.Name,
		fmt.Errorf("the %s in the precondition (%s) is not the object's (%s)", what, wanted, found))
}
