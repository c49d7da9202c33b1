package source

import (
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

// The ways to name a place in a topic.
const (
	groupOffsets    = "group-offsets"
	earliestOffset  = "earliest-offset"
	latestOffset    = "latest-offset"
	atTimestamp     = "timestamp"
	specificOffsets = "specific-offsets"
	unbounded       = "unbounded"
)

// place is where reading starts or ends.
type place struct {
	mode    string
	millis  int64
	offsets map[int32]int64
}

// KafkaConfig is the options of the kafka and upsert-kafka connectors.
type KafkaConfig struct {
	brokers  []string
	topics   []string
	pattern  *regexp.Regexp
	group    string
	clientID string
	security []kgo.Opt
	// reset is where a partition starts if the group has no offset for it.
	reset         string
	start, end    place
	readCommitted bool
	announce      bool
	discoverEvery time.Duration
	timeout       time.Duration
}

// NewKafkaConfig reads a Kafka source's options. An upsert source always starts at the earliest offset.
func NewKafkaConfig(r *option.Reader, upsert bool) *KafkaConfig {
	r.Required("properties.bootstrap.servers", "localhost:9092")
	c := &KafkaConfig{
		brokers: r.List("properties.bootstrap.servers", ","), topics: r.List("topic", ";"),
		group: r.String("properties.group.id", ""), clientID: r.String("properties.client.id", "merger"),
		reset:         r.Enum("properties.auto.offset.reset", "none", "earliest", "latest"),
		readCommitted: r.Enum("properties.isolation.level", "read_committed", "read_uncommitted") == "read_committed",
		announce:      r.Enum("properties.commit.offsets.on.checkpoint", "true", "false") == "true",
		discoverEvery: r.Duration("scan.topic-partition-discovery.interval", 30*time.Second),
		timeout:       time.Duration(r.Int("properties.default.api.timeout.ms", 20_000, 1, math.MaxInt32)) * time.Millisecond,
		start:         place{mode: earliestOffset},
	}
	for i, broker := range c.brokers {
		// Java's client passes over a listener's name.
		if _, address, found := strings.Cut(broker, "://"); found {
			c.brokers[i] = address
		}
	}
	c.security = login.Read(r.Under("properties."))
	refuseUnobeyed(r.Under("properties."))
	c.readTopics(r)
	if !upsert {
		c.start = c.readPlace(r, "scan.startup.", groupOffsets, earliestOffset, latestOffset, atTimestamp, specificOffsets)
	}
	c.end = c.readPlace(r, "scan.bounded.", unbounded, latestOffset, groupOffsets, atTimestamp, specificOffsets)
	return c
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

func (c *KafkaConfig) readPlace(r *option.Reader, prefix string, modes ...string) place {
	r = r.Under(prefix)
	p := place{mode: r.Enum("mode", modes...), millis: r.Int("timestamp-millis", 0, 0, math.MaxInt64)}
	r.Lookup("specific-offsets")
	switch p.mode {
	case groupOffsets:
		if c.group == "" {
			r.Fail("mode", "set 'properties.group.id', or choose another mode, such as '"+prefix+"mode' = '"+modes[1]+"'",
				"is group-offsets, which needs a consumer group")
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
