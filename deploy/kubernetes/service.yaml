# Gives each pod the name by which its peers find it.
apiVersion: v1
kind: Service
metadata:
  name: beliefwax
spec:
  clusterIP: None
  publishNotReadyAddresses: true # no pod is ready until all have connected
  ports:
    - { name: cluster, port: 2101 }
    - { name: metrics, port: 9464 }
