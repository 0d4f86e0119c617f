# A stand-in for Cluster API's Cluster, of which tokenwheel reads the metadata alone.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: clusters.cluster.x-k8s.io }
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: { kind: Cluster, plural: clusters }
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
