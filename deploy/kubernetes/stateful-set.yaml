apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: beliefwax
spec:
  serviceName: beliefwax
  # The pods start and stop as one: none is ready alone, and all must run the same settings.
  podManagementPolicy: Parallel
  updateStrategy:
    type: OnDelete
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would be named like our own variables
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: flow
          image: beliefwax
          args:
            - serve
            - --host=0.0.0.0
            - --store=/data/store
            - --state-dir=/state/recovery
            - --kafka-config=/etc/beliefwax/kafka.properties
            - --metrics-address=0.0.0.0:9464
          envFrom:
            - configMapRef:
                name: beliefwax
          env:
            - name: BELIEFWAX_PROCESS_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - { name: BELIEFWAX_TOKEN_FILE, value: /etc/tokens/token }
            - { name: BELIEFWAX_READ_TOKEN_FILE, value: /etc/tokens/read-token }
          ports:
            - { name: cluster, containerPort: 2101 }
            - { name: http, containerPort: 8642 } # pod 0 alone listens
            - { name: metrics, containerPort: 9464 }
          # Ten minutes to find the peers and load the state, before liveness is judged.
          startupProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 3Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: store, mountPath: /data }
            - { name: state, mountPath: /state }
            - { name: kafka, mountPath: /etc/beliefwax, readOnly: true }
            - { name: tokens, mountPath: /etc/tokens, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: store
          persistentVolumeClaim:
            claimName: beliefwax-store
        - name: kafka
          secret:
            secretName: beliefwax-kafka
            defaultMode: 0440
        - name: tokens
          secret:
            secretName: beliefwax-tokens
            defaultMode: 0440
        - name: scratch
          emptyDir: {}
  # Only pod 0 writes to its claim, but a StatefulSet gives every pod one.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
