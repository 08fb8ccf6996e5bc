package informers

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestInformerWithNilIndexersIsRefused(t *testing.T) {
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{}, &corev1.Pod{}, 0, nil)
	if err := EnsureIndex(informer, "namespace", cache.MetaNamespaceIndexFunc); err == nil || !strings.Contains(err.Error(), "nil indexers") {
		t.Errorf("got %v", err)
	}
}
