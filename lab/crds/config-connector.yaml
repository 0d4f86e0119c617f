# Stand-ins for Config Connector's CRDs, with just the fields that tokenwheel and the lab use.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: certificatemanagercertificates.certificatemanager.cnrm.cloud.google.com }
spec:
  group: certificatemanager.cnrm.cloud.google.com
  scope: Namespaced
  names: { kind: CertificateManagerCertificate, plural: certificatemanagercertificates }
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [location, projectRef]
              properties:
                description: { type: string }
                location: { type: string }
                resourceID: { type: string }
                scope: { type: string }
                projectRef: &reference
                  type: object
                  properties: { name: { type: string }, namespace: { type: string }, external: { type: string } }
                managed:
                  type: object
                  properties:
                    domains: { type: array, items: { type: string } }
                    dnsAuthorizationsRefs: { type: array, items: *reference }
                    issuanceConfigRef: *reference
                    state: { type: string }
                selfManaged:
                  type: object
                  properties:
                    pemCertificate: { type: string }
                    certificatePem: &sensitive
                      type: object
                      properties:
                        value: { type: string }
                        valueFrom:
                          type: object
                          properties:
                            secretKeyRef:
                              type: object
                              required: [name, key]
                              properties: { name: { type: string }, key: { type: string } }
                    pemPrivateKey: *sensitive
                    privateKeyPem: *sensitive
            status: { type: object, x-kubernetes-preserve-unknown-fields: true }
    - { name: v1alpha1, served: true, storage: false, subresources: { status: {} }, schema: *schema }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: certificatemanagercertificatemapentries.certificatemanager.cnrm.cloud.google.com }
spec:
  group: certificatemanager.cnrm.cloud.google.com
  scope: Namespaced
  names: { kind: CertificateManagerCertificateMapEntry, plural: certificatemanagercertificatemapentries }
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [certificatesRefs, mapRef, projectRef]
              properties:
                hostname: { type: string }
                mapRef: &reference
                  type: object
                  properties: { name: { type: string }, namespace: { type: string }, external: { type: string } }
                projectRef: *reference
                certificatesRefs: { type: array, items: *reference }
            status: { type: object, x-kubernetes-preserve-unknown-fields: true }
