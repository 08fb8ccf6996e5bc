package controllerruntime

import "k8s.io/apimachinery/pkg/util/resourceversion"

// unknownVersion stands for the resource version of a write whose answer had none. No informer ever reaches it.
const unknownVersion = "999999999999999999999999"

// reached reports whether an informer at the resource version have has seen all up to want. have is empty until the
// informer has synced. Versions that are not numbers, as an aggregated server's may be, have no order: nothing is laid
// over such an informer.
func reached(have, want string) bool {
	if have == "" {
		return want == ""
	}
	order, err := resourceversion.CompareResourceVersion(have, want)
	return err != nil || order >= 0
}
