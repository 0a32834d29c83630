# Shared by every pod. Its file system must honour flock across hosts, as NFS 4 and CephFS do.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: beliefwax-store
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
