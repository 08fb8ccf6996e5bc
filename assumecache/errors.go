package assumecache

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	errClosed  = errors.New("assumecache: the cache is closed")
	errAssumed = errors.New("it is assumed already: choose another object, or try again later")
	errStale   = errors.New("the copy is out of date: get the object again")
)

func (c *Cache[T]) notFound(name string) error {
	return apierrors.NewNotFound(c.options.Resource, name)
}

func wrongType[T metav1.Object](item any) error {
	var want T
	return fmt.Errorf("assumecache: the informer holds %T, but the cache was made for %T", item, want)
}
