package finalizer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tandem/tandem/internal/informers"
)

const pageSize = 500

// A ListFunc reads one page of a list from the API server, never from a cache. It must pass on options.Limit and
// options.Continue. An empty namespace means all of them.
type ListFunc func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error)

// eachListed visits every object of a live list. It does not use client-go's pager, which either keeps all pages in
// memory or calls list on a goroutine of its own, where a panic would end the process.
func eachListed[T Object](ctx context.Context, list ListFunc, namespaces []string, visit func(T) error) error {
	for _, namespace := range namespaces {
		// Leaving the version empty asks for a consistent read.
		options := metav1.ListOptions{Limit: pageSize}
		for {
			next, err := contain(ctx, func() (string, error) { return visitPage(ctx, list, namespace, options, visit) })
			if err != nil {
				return err
			}
			if next == "" {
				break
			}
			if next == options.Continue {
				return errors.New("the list function returned the same page twice: pass on options.Continue")
			}
			options.Continue = next
		}
	}
	return nil
}

func visitPage[T Object](ctx context.Context, list ListFunc, namespace string, options metav1.ListOptions, visit func(T) error) (next string, err error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	page, err := list(ctx, namespace, options)
	if err != nil {
		return "", err
	}
	if informers.IsNil(page) {
		return "", errors.New("the list function returned nil")
	}
	listMeta, err := meta.ListAccessor(page)
	if err != nil {
		return "", fmt.Errorf("the list function returned %T: %w", page, err)
	}
	return listMeta.GetContinue(), meta.EachListItem(page, func(item runtime.Object) error {
		obj, ok := item.(T)
		if !ok {
			return fmt.Errorf("the list function returned items of type %T, not %T", item, obj)
		}
		return visit(obj)
	})
}

func namespacesToList(namespaces []string) []string {
	if len(namespaces) == 0 || slices.Contains(namespaces, metav1.NamespaceAll) {
		return []string{metav1.NamespaceAll}
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}
