apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes.yaml]
images:
  # Build an image from the Dockerfile, push the image, and name it here.
  - {name: merger, newName: merger, newTag: latest}
configMapGenerator:
  # The ConfigMap's name includes a hash of the job file, so a change to the job replaces the pods.
  - name: merger-job
    files: [job.sql]
  - name: merger-settings
    # While you roll out a changed job, set REPLACES to the fingerprint of the job that is running.
    literals: ["BROKERS=kafka:9092", "WAREHOUSE=s3://lake/warehouse", "REPLACES="]
