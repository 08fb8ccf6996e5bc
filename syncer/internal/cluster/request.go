package cluster

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// requestTimeout keeps a connection that has gone silent from holding a worker for good.
const requestTimeout = time.Minute

// Read gives a request its deadline, and counts it. NotFound is an answer, and no error of the cluster's.
func (c *Cluster) Read(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	c.counters.Reads.Add(1)
	err := request(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		c.counters.Errors.Add(1)
	}
	return err
}

// Write gives a request its deadline, and counts it.
func (c *Cluster) Write(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	c.counters.Writes.Add(1)
	err := request(ctx)
	if err != nil {
		c.counters.Errors.Add(1)
	}
	return err
}

// List asks the API server for all objects that the options select.
func List[T metav1.Object, L runtime.Object](ctx context.Context, c *Cluster, options metav1.ListOptions,
	list func(context.Context, metav1.ListOptions) (L, error)) (map[cache.ObjectName]T, error) {
	all := map[cache.ObjectName]T{}
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (page runtime.Object, err error) {
		err = c.Read(ctx, func(ctx context.Context) error {
			page, err = list(ctx, options)
			return err
		})
		return page, err
	}).EachListItem(ctx, options, func(item runtime.Object) error {
		obj := item.(T)
		all[cache.MetaObjectToName(obj)] = obj
		return nil
	})
	return all, err
}
