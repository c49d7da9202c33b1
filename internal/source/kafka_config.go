package source

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/base/option"
	"merger/internal/source/login"
	"merger/internal/value"
)

// These are the values of 'scan.startup.mode' and 'scan.bounded.mode'.
const (
	groupOffsets    = "group-offsets"
	earliestOffset  = "earliest-offset"
	latestOffset    = "latest-offset"
	atTimestamp     = "timestamp"
	specificOffsets = "specific-offsets"
	unbounded       = "unbounded"
)

// offsetSpec names an offset in each partition without giving all the numbers, as "earliest" or a timestamp does. It
// says where reading starts or ends.
type offsetSpec struct {
	mode string
	// millis is the time for the mode atTimestamp.
	millis int64
	// offsets holds the offset of each partition for the mode specificOffsets.
	offsets map[int32]int64
}

// KafkaConfig holds the options of the kafka and upsert-kafka connectors. It implements Config.
type KafkaConfig struct {
	brokers []string
	// topics is the option 'topic'. It is empty if pattern is set.
	topics []string
	// pattern is the option 'topic-pattern', or nil.
	pattern *regexp.Regexp
	// groupID names the consumer group, or is empty.
	groupID  string
	clientID string
	// security holds the client's options for TLS and SASL.
	security []kgo.Opt
	// autoOffsetReset says where a partition starts if the consumer group has no offset for it.
	autoOffsetReset string
	// start says where a target table that has never read this source begins.
	start offsetSpec
	// end says where reading stops.
	end offsetSpec
	// readCommitted hides the records of open and aborted transactions.
	readCommitted bool
	// commitsOffsets is set if the offsets that the target tables have reached are also committed to the consumer
	// group, for lag dashboards.
	commitsOffsets bool
	// discoveryInterval is how often to look for new partitions and topics. Zero turns that off.
	discoveryInterval time.Duration
	// timeout limits each request other than a fetch, including its retries.
	timeout time.Duration
}

// NewKafkaConfig reads a Kafka source's options. An invalid option is recorded in r. upsert is set for the upsert-kafka
// connector, which always starts at the earliest offset.
func NewKafkaConfig(r *option.Reader, upsert bool) *KafkaConfig {
	properties := r.Under("properties.")
	c := &KafkaConfig{}
	c.brokers = readBrokers(properties)
	c.topics = r.List("topic", ";")
	c.groupID = properties.String("group.id", "")
	c.clientID = properties.String("client.id", "merger")
	c.autoOffsetReset = properties.Enum("auto.offset.reset", "none", "earliest", "latest")
	c.readCommitted = properties.Enum("isolation.level", "read_committed", "read_uncommitted") == "read_committed"
	c.commitsOffsets = properties.Enum("commit.offsets.on.checkpoint", "true", "false") == "true"
	c.discoveryInterval = r.Duration("scan.topic-partition-discovery.interval", 30*time.Second)
	c.timeout = time.Duration(properties.Int("default.api.timeout.ms", 20_000, 1, math.MaxInt32)) * time.Millisecond
	c.security = login.Read(properties)
	rejectUnsupportedProperties(properties)
	c.readTopics(r)
	c.start = offsetSpec{mode: earliestOffset}
	if !upsert {
		c.start = c.readOffsetSpec(r, "scan.startup.",
			groupOffsets, earliestOffset, latestOffset, atTimestamp, specificOffsets)
	}
	c.end = c.readOffsetSpec(r, "scan.bounded.", unbounded, latestOffset, groupOffsets, atTimestamp, specificOffsets)
	return c
}

// readBrokers reads the bootstrap servers. Like Java's client, it drops a listener's name, such as "PLAINTEXT://".
func readBrokers(properties *option.Reader) []string {
	properties.Required("bootstrap.servers", "localhost:9092")
	brokers := properties.List("bootstrap.servers", ",")
	for i, broker := range brokers {
		if _, address, found := strings.Cut(broker, "://"); found {
			brokers[i] = address
		}
	}
	return brokers
}

func (c *KafkaConfig) readTopics(r *option.Reader) {
	c.pattern = r.Pattern("topic-pattern")
	switch {
	case c.pattern != nil && r.Has("topic"):
		r.Fail("topic-pattern", "remove one of the two", "cannot be combined with 'topic'")
	case c.pattern == nil && len(c.topics) == 0:
		r.Fail("topic", "write 'topic' = 'orders', with ; between several", "is missing")
	}
	for _, topic := range c.topics {
		if strings.Contains(topic, ",") {
			r.Fail("topic", "put ; between topics", "holds a comma, which no topic name can")
		}
	}
}

// readOffsetSpec reads the options that start with prefix. modes lists the allowed modes, with the default first.
func (c *KafkaConfig) readOffsetSpec(r *option.Reader, prefix string, modes ...string) offsetSpec {
	r = r.Under(prefix)
	p := offsetSpec{mode: r.Enum("mode", modes...), millis: r.Int("timestamp-millis", 0, 0, math.MaxInt64)}
	r.Lookup("specific-offsets") // The option is accepted in every mode, though only one mode uses it.
	switch p.mode {
	case groupOffsets:
		if c.groupID == "" {
			hint := fmt.Sprintf("set 'properties.group.id', or choose another mode, such as '%smode' = '%s'",
				prefix, modes[1])
			r.Fail("mode", hint, "is group-offsets, which needs a consumer group")
		}
	case atTimestamp:
		r.Required("timestamp-millis", "1767225600000")
	case specificOffsets:
		p.offsets = parseOffsets(r)
		if len(c.topics) != 1 {
			r.Fail("mode", "declare a source for each topic", "is specific-offsets, which takes exactly one topic")
		}
	}
	return p
}

var offsetPattern = regexp.MustCompile(`^partition:\s*(\d{1,9})\s*,\s*offset:\s*(\d{1,18})$`)

// parseOffsets reads the option 'specific-offsets', and returns the offset of each partition that it names.
func parseOffsets(r *option.Reader) map[int32]int64 {
	const key, example = "specific-offsets", "partition:0,offset:42;partition:1,offset:300"
	r.Required(key, example)
	offsets := map[int32]int64{}
	for _, entry := range r.List(key, ";") {
		parts := offsetPattern.FindStringSubmatch(entry)
		if parts == nil {
			r.Fail(key, "write it as "+example, "holds %s", value.Excerpt(entry))
			break
		}
		partition, _ := strconv.Atoi(parts[1])
		offsets[int32(partition)], _ = strconv.ParseInt(parts[2], 10, 64)
	}
	return offsets
}

// Bounded implements Config.
func (c *KafkaConfig) Bounded() bool { return c.end.mode != unbounded }

func (c *KafkaConfig) String() string {
	if c.pattern != nil {
		return "Kafka topics that match " + c.pattern.String()
	}
	return "Kafka topic " + strings.Join(c.topics, ", ")
}

// Reads implements Config.
func (*KafkaConfig) Reads(s Stream) bool { return s.Topic != "" }
