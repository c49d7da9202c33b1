package status

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

func newCommitHistogram() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "merger_commit_duration_seconds",
		Help:    "How long a checkpoint takes, from its first fold to its snapshot.",
		Buckets: []float64{0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 120},
	}, []string{"table"})
}

// Describe implements prometheus.Collector. It describes nothing, which makes the Board an unchecked collector, because
// the set of metrics changes with the job's tables.
func (*Board) Describe(chan<- *prometheus.Desc) {}

// metricSender sends metrics that all have the same labels.
type metricSender struct {
	out         chan<- prometheus.Metric
	labelNames  []string
	labelValues []string
}

// with returns a sender that has one more label.
func (s metricSender) with(name, value string) metricSender {
	return metricSender{
		out:         s.out,
		labelNames:  append([]string{name}, s.labelNames...),
		labelValues: append([]string{strings.ToValidUTF8(value, "?")}, s.labelValues...),
	}
}

// send sends one metric, with "merger_" before its name. A name that ends in "_total" makes it a counter, and any other
// name makes it a gauge.
func (s metricSender) send(name string, value float64, help string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	description := prometheus.NewDesc("merger_"+name, help, s.labelNames, nil)
	s.out <- prometheus.MustNewConstMetric(description, kind, value, s.labelValues...)
}

func boolToFloat(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// Collect implements prometheus.Collector.
func (b *Board) Collect(out chan<- prometheus.Metric) {
	b.commitSeconds.Collect(out)
	b.Update(func(s *Status) {
		process := metricSender{out: out}
		process.with("version", s.Version).send("build_info", 1, "The release.")
		isReady := s.State != Starting && b.stall() == ""
		process.send("ready", boolToFloat(isReady), "1 if the job has recovered and is reading, or waits as a spare.")
		process.send("memory_bytes", float64(memoryBytes()), "The memory in use.")
		process.send("memory_budget_bytes", float64(s.BudgetBytes), "The value of --memory.")
		process.send("checkpoint_interval_seconds", s.IntervalSeconds, "How often the job commits.")
		for _, source := range s.Sources {
			source.collect(process.with("source", source.Name))
		}
		for _, table := range s.Tables {
			table.collect(process.with("table", table.Name))
		}
	})
}

func (s *Source) collect(m metricSender) {
	m.send("source_records_total", float64(s.Records), "The records that have been read.")
	m.send("source_bad_records_total", float64(s.BadRecords),
		"The records that have been set aside, or read only in part.")
	m.send("source_lag_records", float64(s.Lag), "The records that wait to be read.")
	m.send("source_up", boolToFloat(s.BrokerError == ""), "1 unless the source's brokers have failed to answer.")
	if !s.Newest.IsZero() {
		m.send("source_last_record_timestamp_seconds", float64(s.Newest.UnixMilli())/1000,
			"The timestamp of the last record that was read.")
	}
}

func (t *TableStatus) collect(m metricSender) {
	m.send("events_total", float64(t.Events), "The events that have been committed.")
	m.send("rows", float64(t.Rows), "The visible rows.")
	m.send("snapshot_timestamp_seconds", float64(t.Written.UnixMilli())/1000, "When the newest snapshot was written.")
	m.send("dead_letters", float64(t.DeadLetters), "The dead letters that wait for a replay.")
	m.send("compaction_debt_bytes", float64(t.DebtBytes), "The size of the files that are due for compaction.")
	for source, seconds := range t.Freshness {
		m.with("source", source).send("freshness_seconds", seconds,
			"The age of the oldest record that is not readable yet, or 0.")
	}
	for stage, size := range t.StateBytes {
		m.with("stage", stage).send("state_bytes", float64(size), "The size of a stage's durable state.")
	}
	for _, level := range t.Levels {
		m.with("level", strconv.Itoa(int(level.Level))).send("files", float64(level.Files),
			"The data files of a level.")
	}
	for _, g := range t.Groups {
		if g.Ordered {
			ofGroup := m.with("group", g.Name)
			ofGroup.send("group_events_total", float64(g.Events), "The events that a group of columns has met.")
			ofGroup.send("group_late_events_total", float64(g.Late),
				"The events that have come after a newer one of their key and group.")
			ofGroup.send("group_unsequenced_events_total", float64(g.Unsequenced),
				"The events whose values for a group were left out, because their sequence for it was null.")
		}
	}
	for _, instance := range t.Instances {
		if instance.Self {
			m.send("owned_buckets", float64(len(instance.Buckets)), "The buckets that this instance of a group has.")
		}
	}
}
