//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"merger/integration/internal/peer"
)

var (
	minutes    = flag.Int("minutes", 30, "the length of the steady run")
	steadyRate = flag.Int("rate", 30_000, "the events a second of the steady run")
	chart      = flag.String("chart", "", "draw the steady run in this SVG `file`")
)

const (
	sampleInterval = 10 * time.Second
	// growthMax is how much higher a figure may be in the last third of the steady run than in the middle third.
	growthMax = 1.15
)

// series is a figure, as sampled all through a run.
type series struct {
	name    string
	sample  func() (float64, error)
	samples []float64
}

func (b *bench) sql(j job, statement string) (string, error) {
	args := []string{"sql", "--warehouse", j.path("warehouse"), "--output", "csv", statement}
	return peer.Output(exec.CommandContext(b.ctx, b.binary, args...))
}

func (b *bench) steady() error {
	// With the default of an hour, nothing would expire.
	prepare := func(j job) error {
		_, err := b.sql(j, "ALTER TABLE wide SET ('snapshot.time-retained' = '2 min')")
		return err
	}
	return b.withLive(merger, prepare, func(l *live) error {
		megabytes := func(folder string) func() (float64, error) {
			return func() (float64, error) { return float64(folderBytes(folder)) / 1e6, nil }
		}
		figures := []*series{
			{name: "Commit time, ms", sample: l.commitTimes()},
			{name: "Live data files", sample: func() (float64, error) {
				listing, err := b.sql(l.job, "SELECT file_path FROM `wide$files`")
				return float64(strings.Count(listing, "\n") - 1), err
			}},
			{name: "Manifests, MB", sample: megabytes(l.table() + "/manifest")},
			{name: "Table, MB", sample: megabytes(l.table())},
			{name: "Local state, MB", sample: megabytes(l.path("state"))},
			{name: "Memory, MiB", sample: func() (float64, error) { return float64(l.status("VmRSS") >> 20), nil }},
		}
		if err := l.follow(figures); err != nil {
			return err
		}
		for _, f := range figures {
			third := len(f.samples) / 3
			middle := mean(f.samples[third : 2*third])
			last := mean(f.samples[2*third:])
			fmt.Printf("%s: %.1f in the middle third, %.1f in the last, %.1f at most\n",
				f.name, middle, last, slices.Max(f.samples))
			b.atMost("steady, growth of "+f.name, last/middle, growthMax)
		}
		if *chart == "" {
			return nil
		}
		return os.WriteFile(*chart, draw(figures, *minutes), 0o600)
	})
}

// follow sends events without a pause, and samples the figures meanwhile.
func (l *live) follow(figures []*series) error {
	sent := make(chan error, 1)
	go func() {
		ticker := time.NewTicker(parcelInterval)
		defer ticker.Stop()
		for range *minutes * 60 * parcelsPerSecond {
			<-ticker.C
			if err := l.topics.Send(l.ctx, l.topics.Prepare(*steadyRate/parcelsPerSecond)); err != nil {
				sent <- err
				return
			}
		}
		sent <- nil
	}()
	var failure error
	ticks := time.Tick(sampleInterval)
	for {
		select {
		case err := <-sent:
			err = errors.Join(err, failure)
			if err == nil {
				_, err = l.offer(*steadyRate, time.Second)
			}
			return err
		case <-ticks:
			for _, f := range figures {
				figure, err := f.sample()
				f.samples = append(f.samples, figure)
				failure = errors.Join(failure, err)
			}
		}
	}
}

// commitTimes returns a function for the mean time of the commits that the job has logged since its last call.
func (l *live) commitTimes() func() (float64, error) {
	seen := 0
	return func() (float64, error) {
		text, err := os.ReadFile(l.path("log"))
		var millis []float64
		for line := range strings.Lines(string(text[seen:])) {
			var entry struct {
				Msg  string
				Took float64
			}
			if json.Unmarshal([]byte(line), &entry) != nil {
				break // The line is still being written.
			}
			seen += len(line)
			if entry.Msg == "committed" {
				millis = append(millis, entry.Took*1000)
			}
		}
		if len(millis) == 0 {
			// The commit under way has taken at least the whole interval.
			return float64(sampleInterval.Milliseconds()), err
		}
		return mean(millis), err
	}
}

func mean(figures []float64) (sum float64) {
	for _, figure := range figures {
		sum += figure
	}
	return sum / float64(len(figures))
}
