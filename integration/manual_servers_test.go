package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// kafkaScripts defines shell functions that stand in for two of Kafka's scripts, which would need a JVM. The functions
// accept only the arguments that the manual uses. They hand their work to the test's HTTP server, whose URL is the
// first value of the format. The second value is the broker's address.
const kafkaScripts = `
kafka-topics.sh() {
  [[ "${*:1:4}" == "--bootstrap-server %[2]s --create --topic" ]] && curl -fsS -X POST "%[1]s/create/$5"
}
kafka-console-producer.sh() {
  [[ "${*:1:3}" == "--bootstrap-server %[2]s --topic" ]] && curl -fsS --data-binary @- "%[1]s/produce/$4"
}
`

// startKafka starts an in-process broker that takes the place of localhost:9092 in the page's snippets. The broker has
// the given topics, with one partition each.
func (m *manualPage) startKafka(topics ...string) *kafkaLake {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topics...))
	m.must(err)
	m.Cleanup(cluster.Close)
	k := &kafkaLake{lake: m.lake, brokers: cluster.ListenAddrs()[0]}
	k.client = k.connect()

	routes := http.NewServeMux()
	routes.HandleFunc("POST /create/{topic}", func(w http.ResponseWriter, r *http.Request) {
		_, err := kadm.NewClient(k.client).CreateTopic(r.Context(), 1, 1, nil, r.PathValue("topic"))
		replyWithError(w, err)
	})
	routes.HandleFunc("POST /produce/{topic}", func(w http.ResponseWriter, r *http.Request) {
		replyWithError(w, produceLines(k.client, r))
	})
	server := httptest.NewServer(routes)
	m.Cleanup(server.Close)

	m.shellFunctions = fmt.Sprintf(kafkaScripts, server.URL, k.brokers)
	m.env = append(m.env, "BROKERS="+k.brokers)
	m.replace("localhost:9092", k.brokers)
	return k
}

// produceLines sends each line of a request's body as a record, as Kafka's console producer does.
func produceLines(client *kgo.Client, r *http.Request) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	var records []*kgo.Record
	for _, line := range lines(string(body)) {
		records = append(records, &kgo.Record{Topic: r.PathValue("topic"), Value: []byte(line)})
	}
	return client.ProduceSync(r.Context(), records...).FirstErr()
}

// replyWithError makes a request fail if err is not nil.
func replyWithError(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// startKafkaWithAnOrder starts a broker that has one order and its payment, in the topics that deploy/job.sql reads.
// It also copies that job to job.sql.
func (m *manualPage) startKafkaWithAnOrder() {
	k := m.startKafka("orders", "payments")
	k.send(
		&kgo.Record{Topic: "orders", Value: []byte(`{"id":1,"status":"paid","ts":2}`)},
		&kgo.Record{Topic: "payments", Value: []byte(`{"order_id":1,"amount":9.50,"ts":1}`)},
	)
	m.write("job.sql", m.page("deploy/job.sql"))
}

// startS3 starts an in-process S3 server, and points AWS's environment variables at it. The lake's warehouse becomes
// s3://lake/PREFIX.
func (m *manualPage) startS3(prefix string) *s3Lake {
	backend := s3mem.New()
	m.must(backend.CreateBucket(bucketName))
	server := httptest.NewServer(gofakes3.New(backend).Server())
	m.Cleanup(server.Close)
	return onS3(m.lake, server.Listener.Addr().String(), prefix)
}
