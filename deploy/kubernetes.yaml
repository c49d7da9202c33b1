# A group of merger instances that share one job. The Secret named merger must hold MERGER_HTTP_TOKEN.
# It must also hold the AWS keys, unless the pods have an IAM role.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: merger
spec:
  replicas: 2
  serviceName: merger
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: merger}
  template:
    metadata:
      labels: {app.kubernetes.io/name: merger}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The last commit of a backlog can take a minute. If the pod is killed first, its events are read again.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: merger
          image: merger
          args: [run, /job/job.sql, --group=wide, --replaces=$(REPLACES), --state-dir=/state/merger, --memory=1GiB, "--http=0.0.0.0:9090", --log-format=json]
          envFrom:
            - configMapRef: {name: merger-settings}
            - secretRef: {name: merger}
          ports:
            - {name: http, containerPort: 9090}
          # The HTTP server starts only after merger has read the tables' definitions from the warehouse.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 90}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          resources:
            # The memory beyond --memory serves as page cache for the local state.
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: job, mountPath: /job, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /home/merger/tmp}
      volumes:
        - {name: job, configMap: {name: merger-job}}
        - {name: tmp, emptyDir: {}}
  # The local state is only a cache. With a volume, a restarted pod need not rebuild its state from the table.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: merger
spec:
  clusterIP: None
  # Prometheus should also see an instance that never becomes ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: merger}
  ports:
    - {name: http, port: 9090, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: merger
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: merger}
