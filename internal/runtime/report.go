package runtime

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"merger/internal/runtime/status"
	"merger/internal/source"
)

// askInterval is how often brokers are asked for the ends of their logs. A fetch tells them too, but a job that is behind may not fetch.
const askInterval = 5 * time.Second

// gauges is what the workers note of a source. The counts are those since the last report.
type gauges struct {
	records, faults, newestMillis atomic.Int64
	// offsets holds how far each source.Stream has been read.
	offsets sync.Map
}

// note returns the timestamp of a batch's first record.
func (g *gauges) note(records []source.Record, end source.Position) (oldestMillis int64) {
	g.offsets.Store(end.Stream, end.Offset)
	if len(records) == 0 {
		return 0
	}
	g.records.Add(int64(len(records)))
	g.newestMillis.Store(records[len(records)-1].Millis)
	return records[0].Millis
}

// unread counts the records between what has been read and some ends.
func (g *gauges) unread(ends map[source.Stream]int64) (records int64) {
	for stream, end := range ends {
		if offset, known := g.offsets.Load(stream); known {
			records += max(0, end-offset.(int64))
		}
	}
	return records
}

// startReports tells the board about the sources each second. The writers tell it about their tables themselves.
func (j *Job) startReports(ctx context.Context, writers []*writer) (stop func()) {
	board := j.options.Board
	if board == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var reporting sync.WaitGroup
	ends := make([]atomic.Pointer[map[source.Stream]int64], len(j.inputs))
	board.Update(func(s *status.Status) {
		s.IntervalSeconds = j.plan.CheckpointInterval.Seconds()
		for _, in := range j.inputs {
			s.Source(in.plan.Name).Reads = in.plan.String()
		}
		s.Tables = describeTables(s, writers)
	})
	for i, in := range j.inputs {
		for _, p := range in.lowestStarts() {
			in.gauges.offsets.Store(p.Stream, p.Offset)
		}
		ends[i].Store(new(map[source.Stream]int64))
		reporting.Go(func() { every(ctx, askInterval, func() { j.askBrokers(ctx, in, &ends[i]) }) })
	}
	reporting.Go(func() {
		last := time.Now()
		every(ctx, time.Second, func() { last = j.sample(last, ends) })
	})
	board.Attach(j.finder(writers, ctx.Done()))
	return func() {
		board.SetState(status.Starting)
		cancel()
		reporting.Wait()
	}
}

// every does work after each interval, and once more when ctx is done.
func every(ctx context.Context, interval time.Duration, work func()) {
	for ticks := time.Tick(interval); ctx.Err() == nil; work() {
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
}

func (j *Job) askBrokers(ctx context.Context, in *input, ends *atomic.Pointer[map[source.Stream]int64]) {
	asking, cancel := context.WithTimeout(ctx, askInterval)
	defer cancel()
	answer, err := j.Ends(asking, in.plan)
	if ctx.Err() != nil {
		return
	} else if err == nil {
		ends.Store(&answer)
	}
	j.reportTrouble(in.plan.Name, err)
}

// reportTrouble shows why the brokers of a source cannot be asked, or with nil that they can.
func (j *Job) reportTrouble(name string, err error) {
	trouble := ""
	if err != nil {
		trouble = err.Error()
	}
	j.options.Board.Update(func(s *status.Status) { s.Source(name).Trouble = trouble })
}

// sample adds the time since the last one to the board, and returns its own time.
func (j *Job) sample(last time.Time, ends []atomic.Pointer[map[source.Stream]int64]) time.Time {
	sample := status.Sample{Time: time.Now(), Rate: map[string]float64{}, Freshness: map[string]float64{}}
	j.options.Board.Update(func(s *status.Status) {
		for i, in := range j.inputs {
			name := in.plan.Name
			g := &in.gauges
			shown := s.Source(name)
			records := g.records.Swap(0)
			shown.Records += records
			shown.BadRecords += g.faults.Swap(0)
			shown.Lag = max(in.Lag(), g.unread(*ends[i].Load()))
			if millis := g.newestMillis.Load(); millis > 0 {
				shown.Newest = time.UnixMilli(millis)
			}
			sample.Rate[name] = float64(int64(float64(records)/max(1, sample.Time.Sub(last).Seconds()) + 0.5))
			for _, w := range in.writers {
				seconds := w.intake.staleness(in, sample.Time).Round(time.Millisecond).Seconds()
				s.Table(w.plan.Name).Freshness[name], sample.Freshness[name] = seconds, max(seconds, sample.Freshness[name])
			}
		}
		for _, t := range s.Tables {
			for _, g := range t.Groups {
				g.Freshness = 0
				for _, name := range g.Sources {
					g.Freshness = max(g.Freshness, t.Freshness[name])
				}
			}
		}
		s.History = append(s.History[max(0, len(s.History)+1-status.SamplesMax):], sample)
	})
	return sample.Time
}
