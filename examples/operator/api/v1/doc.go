// Package v1 holds the operator's custom resources.
//
// +kubebuilder:object:generate=true
// +groupName=quota.example.com
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "quota.example.com", Version: "v1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &QuotaClaim{}, &QuotaClaimList{}, &QuotaBinding{}, &QuotaBindingList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
