package runtime

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"merger/internal/runtime/status"
	"merger/internal/source"
)

// The status board holds what the job's HTTP server shows. A stream is a Kafka partition or a file. Once a second, the
// job takes a sample of each source's rate and freshness. Freshness is the age of the oldest record that has been read
// for a table, and whose rows are not committed yet.

// askInterval is how often the brokers are asked where their partitions end. A fetch tells that too, but a job that
// waits for memory does not fetch.
const askInterval = 5 * time.Second

// gauges is what the status page shows of a source. It is safe for concurrent use.
type gauges struct {
	// records counts the records since the last sample.
	records atomic.Int64
	// badRecords counts the bad records since the last sample.
	badRecords atomic.Int64
	// newestMillis is the timestamp of the last record that was read.
	newestMillis atomic.Int64
	// offsets maps each source.Stream to the offset up to which it has been read.
	offsets sync.Map
	// ends is the brokers' last answer about where each stream ends, or nil.
	ends atomic.Pointer[map[source.Stream]int64]
}

// note counts the records of a batch that ends at a position.
func (g *gauges) note(records []source.Record, end source.Position) {
	g.offsets.Store(end.Stream, end.Offset)
	if len(records) > 0 {
		g.records.Add(int64(len(records)))
		g.newestMillis.Store(records[len(records)-1].Millis)
	}
}

// unread counts the records between what has been read and the ends of the streams.
func (g *gauges) unread() (records int64) {
	ends := g.ends.Load()
	if ends == nil {
		return 0
	}
	for stream, end := range *ends {
		if offset, known := g.offsets.Load(stream); known {
			records += max(0, end-offset.(int64))
		}
	}
	return records
}

// startReports tells the status board about the sources each second. Each writer reports on its own table.
func (j *Job) startReports(ctx context.Context) (stop func()) {
	board := j.options.Board
	if board == nil {
		return func() {}
	}
	board.Update(func(s *status.Status) {
		s.IntervalSeconds = j.plan.CheckpointInterval.Seconds()
		for _, in := range j.inputs {
			s.Source(in.plan.Name).Reads = in.plan.String()
		}
		var tables []*status.TableStatus
		for _, w := range j.writers {
			tables = append(tables, w.describe(s.Table(w.table.Name)))
		}
		s.Tables = tables
	})
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var reporting sync.WaitGroup
	for _, in := range j.inputs {
		for _, position := range in.lowestStarts() {
			in.gauges.offsets.Store(position.Stream, position.Offset)
		}
		reporting.Go(func() { every(ctx, askInterval, func() { j.askBrokers(ctx, in) }) })
	}
	reporting.Go(func() {
		lastSample := time.Now()
		every(ctx, time.Second, func() { lastSample = j.sample(lastSample) })
	})
	board.Attach(j.finder(ctx.Done()))
	return func() {
		board.SetState(status.Starting)
		cancel()
		reporting.Wait()
	}
}

// every calls work after each interval, and once more when ctx is done.
func every(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		work()
	}
}

func (j *Job) askBrokers(ctx context.Context, in *input) {
	asking, cancel := context.WithTimeout(ctx, askInterval)
	defer cancel()
	ends, err := j.Ends(asking, in.plan)
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		in.gauges.ends.Store(&ends)
	}
	j.reportSourceError(in.plan.Name, err)
}

// reportSourceError shows why the brokers of a source do not answer. A nil error shows that they do.
func (j *Job) reportSourceError(name string, err error) {
	text := ""
	if err != nil {
		text = err.Error()
	}
	j.options.Board.Update(func(s *status.Status) { s.Source(name).BrokerError = text })
}

// sample adds the rates and the freshness since the last sample to the status board. It returns the new sample's time.
func (j *Job) sample(lastSample time.Time) time.Time {
	sample := status.Sample{Time: time.Now(), Rate: map[string]float64{}, Freshness: map[string]float64{}}
	seconds := max(1, sample.Time.Sub(lastSample).Seconds())
	j.options.Board.Update(func(s *status.Status) {
		for _, in := range j.inputs {
			name := in.plan.Name
			records := in.gauges.records.Swap(0)
			sample.Rate[name] = math.Round(float64(records) / seconds)
			shown := s.Source(name)
			shown.Records += records
			shown.BadRecords += in.gauges.badRecords.Swap(0)
			shown.Lag = max(in.Lag(), in.gauges.unread())
			if millis := in.gauges.newestMillis.Load(); millis > 0 {
				shown.Newest = time.UnixMilli(millis)
			}
			for _, w := range in.writers {
				staleness := w.buffer.staleness(name, sample.Time).Round(time.Millisecond).Seconds()
				s.Table(w.table.Name).Freshness[name] = staleness
				sample.Freshness[name] = max(sample.Freshness[name], staleness)
			}
		}
		for _, table := range s.Tables {
			for _, sequenceGroup := range table.Groups {
				sequenceGroup.Freshness = 0
				for _, name := range sequenceGroup.Sources {
					sequenceGroup.Freshness = max(sequenceGroup.Freshness, table.Freshness[name])
				}
			}
		}
		dropped := max(0, len(s.History)+1-status.SamplesMax)
		s.History = append(s.History[dropped:], sample)
	})
	return sample.Time
}
