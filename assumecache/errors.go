package assumecache

import (
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	errClosed  = errors.New("assumecache: the cache is closed")
	errAssumed = errors.New("it is assumed already: choose another object, or try again later")
	errStale   = errors.New("the copy is out of date: get the object again")
)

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

func wrongType[T metav1.Object](item any) error {
	var want T
	return fmt.Errorf("assumecache: the informer holds %T, but the cache was made for %T", item, want)
}
