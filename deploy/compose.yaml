# Kafka, S3 and merger, for trying it out. The ports are published on loopback only, and the passwords are only examples.
name: merger

x-s3-login: &s3-login
  AWS_ACCESS_KEY_ID: merger
  AWS_SECRET_ACCESS_KEY: merger-example

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data

  topics:
    image: apache/kafka:4.4.0
    depends_on: [kafka]
    restart: on-failure
    entrypoint: [sh, -ec]
    command:
      - >
        for topic in orders payments; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --partitions 2 --topic $$topic;
        done

  s3:
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -ip=s3 -ip.bind=0.0.0.0 -s3 -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=100
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    environment: *s3-login

  bucket:
    image: chrislusf/seaweedfs:4.18
    depends_on: [s3]
    restart: on-failure
    entrypoint: [sh, -ec]
    command:
      - printf 's3.bucket.create -name lake\ns3.bucket.list\n' | weed shell -master s3:9333 | grep -q 'lake.*size'

  merger:
    build: ..
    depends_on:
      topics: {condition: service_completed_successfully}
      bucket: {condition: service_completed_successfully}
    restart: on-failure
    stop_grace_period: 90s
    command: [run, job.sql, --http, "0.0.0.0:9090"]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./job.sql:/home/merger/data/job.sql:ro", "state:/home/merger/.cache"]
    environment:
      <<: *s3-login
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_EC2_METADATA_DISABLED: "true"
      # The status page asks for a login. Give any user name, and this token as the password.
      MERGER_HTTP_TOKEN: merger-example
      BROKERS: kafka:19092
      WAREHOUSE: s3://lake/warehouse

volumes:
  kafka:
  s3:
  state:
