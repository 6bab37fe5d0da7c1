# Follows one PostgreSQL database. README.md says how to make its secret, and add it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: follower
spec:
  replicas: 1 # A slot has one reader.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: freshet-follower}
  template:
    metadata:
      labels: {app: freshet-follower}
    spec:
      containers:
        - name: follower
          image: freshet
          args: [follow-postgres, --dsn, $(DSN)]
          env:
            - {name: FRESHET_CREDS, value: /etc/freshet/follower.creds}
            - name: DSN
              valueFrom: {secretKeyRef: {name: follower, key: dsn}}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: follower, key: password}}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: creds, mountPath: /etc/freshet, readOnly: true}
            - {name: scratch, mountPath: /tmp}
          # No probe: it waits and retries by itself, and FreshetFollowerStale tells when it is stuck.
      volumes:
        - name: creds
          secret:
            secretName: follower
            defaultMode: 0440
            items: [{key: follower.creds, path: follower.creds}]
        - name: scratch
          emptyDir: {}
