# What every pod has in common.
- op: add
  path: /spec/template/spec/automountServiceAccountToken
  value: false
# Otherwise services become FRESHET_… variables, which is how settings are named.
- op: add
  path: /spec/template/spec/enableServiceLinks
  value: false
- op: add
  path: /spec/template/spec/securityContext
  value:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
