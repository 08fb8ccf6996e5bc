package assumecache

import (
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/informers"
)

var (
	errClosed  = errors.New("assumecache: the cache is closed")
	errAssumed = errors.New("it is assumed already: choose another object, or try again later")
	errStale   = errors.New("the copy is out of date: get the object again")
)

// keyOf checks an object that the host passed in.
func keyOf[T metav1.Object](obj T) (cache.ObjectName, error) {
	if informers.IsNil(obj) {
		return cache.ObjectName{}, errors.New("assumecache: the object is nil")
	}
	if obj.GetName() == "" {
		return cache.ObjectName{}, errors.New("assumecache: the object has no name: pass the server's answer to a successful write")
	}
	return cache.MetaObjectToName(obj), nil
}

// notFound equals apierrors.NewNotFound, without its formatting and with one allocation less: misses are common.
func (c *Cache[T]) notFound(name string) error {
	resource := c.options.Resource
	dot := ""
	if resource.Group != "" {
		dot = "."
	}
	both := &struct {
		err     apierrors.StatusError
		details metav1.StatusDetails
	}{details: metav1.StatusDetails{Group: resource.Group, Kind: resource.Resource, Name: name}}
	both.err.ErrStatus = metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    http.StatusNotFound,
		Reason:  metav1.StatusReasonNotFound,
		Details: &both.details,
		Message: resource.Resource + dot + resource.Group + ` "` + name + `" not found`,
	}
	return &both.err
}

// typed converts the result of a look-up, which is nil for a miss.
func (c *Cache[T]) typed(name string, item any) (T, error) {
	obj, ok := item.(T)
	switch {
	case ok:
		return obj, nil
	case item == nil:
		return obj, c.notFound(name)
	default:
		return obj, wrongType[T](item)
	}
}

func wrongType[T metav1.Object](item any) error {
	var want T
	return fmt.Errorf("assumecache: the informer holds %T, but the cache was made for %T", item, want)
}
