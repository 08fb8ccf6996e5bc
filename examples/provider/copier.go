package main

import (
	"context"
	"crypto/sha256"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// annotationUpperName is on a copy, beside labelNode.
const annotationUpperName = "provider.tandem.internal/upper-name"

// ownName is a lower name that no other upper namespace and no other virtual node comes to.
func (s settings) ownName(upper cache.ObjectName) string {
	sum := sha256.Sum256([]byte(s.node + "/" + upper.String()))
	return fmt.Sprintf("%s-%x", shorten(upper.Name, 46), sum[:8])
}

// object is a pointer to an API type.
type object interface {
	comparable
	metav1.Object
}

type typedClient[T object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// copier keeps lower copies of those upper objects of one kind that the node's pods need.
type copier[T object] struct {
	settings
	*loop
	client func(lowerNamespace string) typedClient[T]
	copies cache.SharedInformer
	// want returns what the copy should hold, without metadata, or nil if there should be none.
	want func(context.Context, cache.ObjectName) (T, error)
	// same reports whether two copies hold the same.
	same func(a, b T) bool
}

// anyCopier is a copier of any kind.
type anyCopier interface {
	run(context.Context)
	wake(cache.ObjectName)
	sync(context.Context, cache.ObjectName) error
}

// addCopier has a change to an upper object, or to its copy, wake c.
func addCopier[T object](p *provider, kind string, originals cache.SharedInformer, c *copier[T]) error {
	c.settings, c.loop = p.settings, p.newLoop(kind, c.sync)
	p.copiers[kind] = c
	if err := onEach(originals, func(upper T) { c.wake(cache.MetaObjectToName(upper)) }); err != nil {
		return err
	}
	return onEach(c.copies, func(lower T) {
		if name, err := cache.ParseObjectName(lower.GetAnnotations()[annotationUpperName]); err == nil {
			c.wake(name)
		}
	})
}

func (c *copier[T]) wake(upper cache.ObjectName) { c.queue.Add(upper) }

// sync may run twice at once for one name: each write has a precondition, and its event has the result checked again.
func (c *copier[T]) sync(ctx context.Context, upper cache.ObjectName) error {
	var none, have T
	lower := cache.NewObjectName(c.mapNamespace(upper.Namespace), c.ownName(upper))
	client := c.client(lower.Namespace)
	if obj, exists, _ := c.copies.GetStore().GetByKey(lower.String()); exists {
		have = obj.(T)
	}
	want, err := c.want(ctx, upper)
	switch {
	case err != nil:
		return err
	case want == none && have == none:
		return nil
	case want == none:
		return c.delete(ctx, have)
	}
	want.SetName(lower.Name)
	want.SetLabels(map[string]string{labelNode: c.node})
	want.SetAnnotations(map[string]string{annotationUpperName: upper.String()})

	if have == none {
		if _, err := client.Create(ctx, want, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		if have, err = client.Get(ctx, lower.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		if have.GetLabels()[labelNode] != c.node {
			return fmt.Errorf("lower %s %s already exists and was not made for %s: rename the upper one", c.kind, lower, upper)
		}
	}
	if c.same(have, want) {
		return nil
	}
	want.SetResourceVersion(have.GetResourceVersion())
	_, err = client.Update(ctx, want, metav1.UpdateOptions{})
	if apierrors.IsInvalid(err) {
		// The upper object was made anew, with another value in a field that cannot change. The next try creates the copy.
		if err := c.delete(ctx, have); err != nil {
			return err
		}
	}
	return err
}

func (c *copier[T]) delete(ctx context.Context, lower T) error {
	options := metav1.NewRVDeletionPrecondition(lower.GetResourceVersion())
	return ignoreNotFound(c.client(lower.GetNamespace()).Delete(ctx, lower.GetName(), *options))
}
