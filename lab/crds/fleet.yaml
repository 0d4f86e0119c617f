# Stand-ins for Fleet's CRDs, with just the fields that tokenwheel and the lab use.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: clusterregistrationtokens.fleet.cattle.io }
spec:
  group: fleet.cattle.io
  scope: Namespaced
  names: { kind: ClusterRegistrationToken, plural: clusterregistrationtokens }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                ttl: { type: string, maxLength: 32, pattern: '^(0|([0-9.]+(ns|us|ms|s|m|h))+)$' }
            status:
              type: object
              properties:
                expires: { type: string, format: date-time }
                secretName: { type: string }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: clusterregistrations.fleet.cattle.io }
spec:
  group: fleet.cattle.io
  scope: Namespaced
  names: { kind: ClusterRegistration, plural: clusterregistrations }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                clientID: { type: string }
                clientRandom: { type: string }
                clusterLabels: { type: object, additionalProperties: { type: string } }
            status:
              type: object
              properties:
                clusterName: { type: string }
                granted: { type: boolean }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: clusters.fleet.cattle.io }
spec:
  group: fleet.cattle.io
  scope: Namespaced
  names: { kind: Cluster, plural: clusters }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                clientID: { type: string }
                kubeConfigSecret: { type: string }
                kubeConfigSecretNamespace: { type: string }
                paused: { type: boolean }
            status: { type: object, x-kubernetes-preserve-unknown-fields: true }
