package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// QuotaClaim asks for a ResourceQuota of the same namespace and name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=.status.message
type QuotaClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec QuotaClaimSpec `json:"spec"`
	// +optional
	Status QuotaClaimStatus `json:"status,omitzero"`
}

// QuotaClaimSpec says what the quota allows.
type QuotaClaimSpec struct {
	// Hard is the quota's limit for each resource.
	Hard corev1.ResourceList `json:"hard"`
}

// QuotaClaimStatus says what became of a claim.
type QuotaClaimStatus struct {
	// Phase is empty until the operator has seen the claim.
	Phase Phase `json:"phase,omitempty"`
	// Message says why a claim is refused.
	Message string `json:"message,omitempty"`
}

// Phase is where a claim stands.
//
// +kubebuilder:validation:Enum=Ready;Refused;Deleted
type Phase string

const (
	// Ready means that the quota exists with the claim's limits.
	Ready Phase = "Ready"
	// Refused means that the quota's name is taken, or that the API server does not accept the limits.
	Refused Phase = "Refused"
	// Deleted means that the quota was deleted. It is final: the claim gets no other.
	Deleted Phase = "Deleted"
)

// QuotaClaimList is a list of QuotaClaims.
//
// +kubebuilder:object:root=true
type QuotaClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []QuotaClaim `json:"items"`
}

// QuotaBinding keeps a claim's ResourceQuota from going.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Quota,type=string,JSONPath=.spec.quotaName
type QuotaBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec QuotaBindingSpec `json:"spec"`
}

// QuotaBindingSpec says which quota is in use.
type QuotaBindingSpec struct {
	// QuotaName names a ResourceQuota in the binding's namespace.
	// +kubebuilder:validation:MinLength=1
	QuotaName string `json:"quotaName"`
}

// QuotaBindingList is a list of QuotaBindings.
//
// +kubebuilder:object:root=true
type QuotaBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []QuotaBinding `json:"items"`
}
