# The API, MCP and the explorer. It is plain HTTP, so put TLS before it if it leaves the cluster.
apiVersion: v1
kind: Service
metadata:
  name: beliefwax-http
spec:
  selector:
    apps.kubernetes.io/pod-index: "0"
  publishNotReadyAddresses: true # queries and posts go on while Kafka is down
  ports:
    - { name: http, port: 8642, targetPort: http }
