# A group of instances. The secret merger must hold MERGER_HTTP_TOKEN, and AWS's keys unless the pods have a role.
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
      # The last commit of a backlog can take a minute. A kill loses nothing, but that work.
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
          # The server starts once the job has been planned, which waits for the store.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 90}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          resources:
            # What lies beyond --memory is the page cache of the local state.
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
  # The state is only a cache. Keeping it saves a restarted pod from loading its buckets.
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
  # Prometheus should also see an instance that is stuck in its start.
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
