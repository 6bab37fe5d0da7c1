apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: freshet
# Add follower.yaml to follow a PostgreSQL database.
resources: [namespace.yaml, broker.yaml, workers.yaml, gateways.yaml]
images:
  - name: freshet
    newName: freshet # Where your cluster pulls the image from.
    newTag: 0.1.0
patches:
  - path: hardening.yaml
    target: {kind: "Deployment|StatefulSet"}
