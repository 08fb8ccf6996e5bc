---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: quotabindings.quota.example.com
spec:
  group: quota.example.com
  names:
    kind: QuotaBinding
    listKind: QuotaBindingList
    plural: quotabindings
    singular: quotabinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.quotaName
      name: Quota
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: QuotaBinding keeps a claim's ResourceQuota from going.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: QuotaBindingSpec says which quota is in use.
            properties:
              quotaName:
                description: QuotaName names a ResourceQuota in the binding's namespace.
                minLength: 1
                type: string
            required:
            - quotaName
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
