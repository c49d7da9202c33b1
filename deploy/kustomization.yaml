apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes.yaml]
images:
  # Build the Dockerfile, push it, and name it here.
  - {name: merger, newName: merger, newTag: latest}
configMapGenerator:
  # Its name has a hash, so a changed job replaces the pods.
  - name: merger-job
    files: [job.sql]
  - name: merger-settings
    # REPLACES is the fingerprint of the running job, while a changed one is rolled out.
    literals: ["BROKERS=kafka:9092", "WAREHOUSE=s3://lake/warehouse", "REPLACES="]
