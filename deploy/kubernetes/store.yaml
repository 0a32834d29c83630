# Shared by every pod. Its file system must honour flock across hosts, as NFS 4 and CephFS do.
# User 10001 must be able to write to it: by default, fsGroup skips a ReadWriteMany volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: beliefwax-store
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
