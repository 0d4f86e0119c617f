# Stand-ins for garage-operator's CRDs, with just the fields that tokenwheel and the lab use.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: garageadmintokens.garage.rajsingh.info }
spec:
  group: garage.rajsingh.info
  scope: Namespaced
  names: { kind: GarageAdminToken, plural: garageadmintokens }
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
              required: [clusterRef]
              properties:
                clusterRef:
                  type: object
                  required: [name]
                  properties:
                    name: &text { type: string }
                    namespace: *text
                    kubeConfigSecretRef:
                      type: object
                      required: [key]
                      properties: { name: *text, key: *text, optional: &flag { type: boolean } }
                name: *text
                expiration: *text
                neverExpires: *flag
                secretTemplate:
                  type: object
                  properties:
                    name: *text
                    namespace: *text
                    labels: &map { type: object, additionalProperties: *text }
                    annotations: *map
                    tokenKey: *text
                    endpointKey: *text
                    includeEndpoint: *flag
            status:
              type: object
              properties:
                phase: *text
                tokenId: *text
                expiration: *text
                expired: *flag
                observedGeneration: { type: integer }
                secretRef: { type: object, properties: { name: *text, namespace: *text } }
                conditions: { type: array, items: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
# The same CRD in a later release. A cluster has one or the other.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: garageadmintokens.garage.rajsingh.info }
spec:
  group: garage.rajsingh.info
  scope: Namespaced
  names: { kind: GarageAdminToken, plural: garageadmintokens }
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: &anything { type: object, x-kubernetes-preserve-unknown-fields: true }
            status: *anything
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: garageclusters.garage.rajsingh.info }
spec:
  group: garage.rajsingh.info
  scope: Namespaced
  names: { kind: GarageCluster, plural: garageclusters }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: &anything { type: object, x-kubernetes-preserve-unknown-fields: true }
            status: *anything
