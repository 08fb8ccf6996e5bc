package assumecache

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// same reports whether a and b, which may be nil, are one state of one object.
func same(a, b metav1.Object) bool {
	switch {
	case a == b:
		return true
	case a == nil || b == nil || a.GetUID() != b.GetUID() || a.GetResourceVersion() != b.GetResourceVersion():
		return false
	default:
		return a.GetResourceVersion() != "" || reflect.DeepEqual(a, b)
	}
}

func sameUID(a, b metav1.Object) bool {
	return a != nil && b != nil && a.GetUID() != "" && a.GetUID() == b.GetUID()
}

// order compares two versions. It reports false unless both are numbers.
func order(a, b string) (int, bool) {
	if a == "" || b == "" {
		return 0, false
	}
	sign, err := resourceversion.CompareResourceVersion(a, b)
	return sign, err == nil
}

func newer(a, b string) bool {
	sign, ok := order(a, b)
	return ok && sign > 0
}

func atLeast(a, b string) bool {
	sign, ok := order(a, b)
	return ok && sign >= 0
}

func numeric(version string) string {
	if _, ok := order(version, version); !ok {
		return ""
	}
	return version
}
