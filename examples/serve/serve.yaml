# `tokenwheel serve` in a cluster of your own. Set the image and the region, and give the account its AWS role.
apiVersion: v1
kind: Namespace
metadata:
  name: tokenwheel-serve
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: tokenwheel, namespace: tokenwheel-serve }
# It reaches every cluster, this one too, by a login in Secrets Manager.
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tokenwheel, namespace: tokenwheel-serve }
spec:
  # They share the work by leases in the table.
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: tokenwheel }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tokenwheel }
    spec:
      serviceAccountName: tokenwheel
      # Passes that are under way may take two minutes.
      terminationGracePeriodSeconds: 130
      containers:
        - name: serve
          image: tokenwheel
          args: [serve, --host, 0.0.0.0, --port, '8080']
          env:
            - { name: AWS_REGION, value: us-east-1 }
            - { name: TOKENWHEEL_NAME, value: tokenwheel }
          ports: [{ name: http, containerPort: 8080 }]
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
---
apiVersion: v1
kind: Service
metadata: { name: tokenwheel, namespace: tokenwheel-serve }
spec:
  selector: { app.kubernetes.io/name: tokenwheel }
  ports: [{ name: http, port: 8080, targetPort: http }]
