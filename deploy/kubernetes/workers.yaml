apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: freshet-worker}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: freshet-worker}
    spec:
      terminationGracePeriodSeconds: 30 # It takes up to 20 s to hand its views over.
      containers:
        - name: worker
          image: freshet
          args: [worker, --join, /etc/freshet/fleet.creds]
          env:
            - {name: FRESHET_CREDS, value: /etc/freshet/fleet.creds}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: creds, mountPath: /etc/freshet, readOnly: true}
            - {name: copy, mountPath: /var/lib/freshet}
          # A worker listens on no port. The broker lists it, by host name, once it has caught up.
          startupProbe: &listed
            exec:
              command: [sh, -c, 'freshet status | grep -qF "\"`uname -n`:"']
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 360
          readinessProbe:
            <<: *listed
            failureThreshold: 3
          # Fails only if the broker is up and has gone without it for ten minutes.
          livenessProbe:
            exec:
              command:
                - sh
                - -c
                - 'status=`timeout 5 freshet status` || exit 0; echo "$status" | grep -qF "\"`uname -n`:"'
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 20
      volumes:
        - name: creds
          secret: {secretName: fleet, defaultMode: 0440}
        - name: copy
          emptyDir: {}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  # Each new worker copies all the data, and each that leaves moves views.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 60
      policies: [{type: Pods, value: 2, periodSeconds: 120}]
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: freshet-worker}
