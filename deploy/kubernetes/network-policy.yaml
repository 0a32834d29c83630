# The cluster port unpickles what it receives, with no authentication: whoever can reach it can
# run code in the pod. This policy needs a network plugin that enforces it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: beliefwax
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: beliefwax
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 2101
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: beliefwax
    - ports:
        - port: 8642
      from:
        - podSelector: {} # this namespace; each request still needs a token
    - ports:
        - port: 9464
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
