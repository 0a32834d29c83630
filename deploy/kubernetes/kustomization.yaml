# docs/deploy.md has the steps. Change the image and the settings here, or in an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

labels:
  - pairs:
      app.kubernetes.io/name: beliefwax
    includeSelectors: true

resources:
  - http.yaml
  - network-policy.yaml
  - service.yaml
  - stateful-set.yaml
  - store.yaml

images:
  - name: beliefwax
    newName: registry.example.com/beliefwax
    newTag: 0.1.0

# One address below for each replica.
replicas:
  - name: beliefwax
    count: 2

configMapGenerator:
  - name: beliefwax
    literals:
      - BELIEFWAX_ADDRESSES=beliefwax-0.beliefwax:2101,beliefwax-1.beliefwax:2101
      # Each checkpoint syncs files, which is slower on a network volume than on a local disk.
      - BELIEFWAX_CHECKPOINT_EVERY=1
      - BELIEFWAX_KAFKA=kafka.example.com:9093
      - BELIEFWAX_LOG_FORMAT=json
      # Longer than Kubernetes' longest pause between restarts, which is 300 s. Otherwise pods
      # that restart out of step could each give up before the other is back.
      - BELIEFWAX_PEER_TIMEOUT=330
