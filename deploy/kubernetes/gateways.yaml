# Plain HTTP, inside the cluster only. End TLS in front of it, with response buffering off.
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app: freshet-gateway}
  ports:
    - {name: http, port: 7411}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  selector:
    matchLabels: {app: freshet-gateway}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: freshet-gateway}
    spec:
      containers:
        - name: gateway
          image: freshet
          args: [gateway, --join, /etc/freshet/fleet.creds, --http, "0.0.0.0:7411", --http-public, "1"]
          ports:
            - {name: http, containerPort: 7411}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: creds, mountPath: /etc/freshet, readOnly: true}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # So that its streams resume on other gateways, and not on this one.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
      volumes:
        - name: creds
          secret: {secretName: fleet, defaultMode: 0440}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  minReplicas: 2
  maxReplicas: 32
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: freshet-gateway}
