//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"merger/integration/internal/topics"
	"merger/integration/internal/wide4"
)

const (
	// parcelsPerSecond is how often events are sent, and how often the job's offsets are looked at.
	parcelsPerSecond = 20
	parcelInterval   = time.Second / parcelsPerSecond
	// patience is how long a job may go without a commit.
	patience = 10 * time.Minute
)

// live is a job that gets events while it runs. It takes a checkpoint each second, and writes a table that has been
// loaded before.
//
// An event counts as readable once the job shows its offset in the consumer group. merger does that after its commit.
// Flink does it just before Paimon commits, so the measure favours Flink.
type live struct {
	*bench
	job
	*process
	topics *topics.Topics
}

// loadedTable returns the folder of a system's wide4 table. Flink's table takes minutes to fill, so it is kept with
// the topics.
func (b *bench) loadedTable(s setup) (string, error) {
	kept := filepath.Join(cmp.Or(*keep, b.scratch), fmt.Sprint("flink-table_", *events))
	if _, err := os.Stat(kept); err == nil && s.flink {
		return kept, nil
	}
	r, err := b.work(s, headlineBacklog())
	if err != nil {
		return "", err
	}
	if s.flink {
		err = os.CopyFS(kept, os.DirFS(r.table()))
	}
	return r.table(), err
}

// withLive calls work with a job that has caught up. Then it checks the table.
func (b *bench) withLive(s setup, prepare func(job) error, work func(*live) error) (err error) {
	loaded, err := b.loadedTable(s)
	if err != nil {
		return err
	}
	l := &live{bench: b, job: job{setup: s, shape: wide4.Shape{Endless: true}, interval: time.Second}}
	l.prefix = fmt.Sprint("live", time.Now().UnixMilli())
	l.folder, err = os.MkdirTemp(b.scratch, "live-")
	if err != nil {
		return err
	}
	if err := os.CopyFS(l.table(), os.DirFS(loaded)); err != nil {
		return err
	}
	if prepare != nil {
		if err := prepare(l.job); err != nil {
			return err
		}
	}
	l.keepsCheckpoints = true
	stream := wide4.NewStream(l.shape, *events)
	stream.Skip(*events)
	opened, err := wide4.OpenTopics(b.ctx, b.broker.Address, l.prefix, stream)
	if err != nil {
		return err
	}
	l.topics = opened.Topics
	defer l.topics.Close()
	syscall.Sync()
	log.Printf("running %s on the loaded table", s.name)
	l.process, err = b.start(l.job)
	if err != nil {
		return err
	}
	defer func() { l.kill() }()
	if _, err := l.offer(gentleRate, 5*time.Second); err != nil {
		return err
	}
	if err := work(l); err != nil {
		return err
	}
	l.stop()
	_, err = b.check(l.job, stream.Totals())
	return errors.Join(err, l.topics.Delete(b.ctx), os.RemoveAll(l.folder))
}

// stop ends the job once it has committed the events whose offsets it has shown.
func (l *live) stop() {
	if l.flink {
		time.Sleep(5 * time.Second)
	}
	l.signal(syscall.SIGTERM)
}

// offer sends events at a steady rate, and waits until all are readable. For each parcel of events, it returns
// the seconds from when the parcel's first event was due until the parcel was readable.
func (l *live) offer(rate int, duration time.Duration) (delays []float64, err error) {
	parcels := make([]topics.Parcel, duration/parcelInterval)
	for i := range parcels {
		parcels[i] = l.topics.Prepare(rate / parcelsPerSecond)
	}
	started := time.Now()
	sending, ctx := errgroup.WithContext(l.ctx)
	sending.Go(func() error {
		for i, p := range parcels {
			time.Sleep(time.Until(started.Add(time.Duration(i+1) * parcelInterval)))
			if err := l.topics.Send(ctx, p); err != nil {
				return err
			}
		}
		return nil
	})
	sending.Go(func() error {
		for len(delays) < len(parcels) {
			shown, err := l.await(ctx, parcels[len(delays)].Ends)
			if err != nil {
				return err
			}
			for len(delays) < len(parcels) && covers(shown, parcels[len(delays)].Ends) {
				delays = append(delays, (time.Since(started) - time.Duration(len(delays))*parcelInterval).Seconds())
			}
		}
		return nil
	})
	err = sending.Wait()
	return delays, err
}

// await waits until the consumer group has reached some offsets, and returns the offsets that the group then has.
func (l *live) await(ctx context.Context, offsets []int64) ([]int64, error) {
	for started := time.Now(); time.Since(started) < patience; {
		select {
		case <-l.ended:
			return nil, errors.Join(errors.New("the job has ended"), l.err)
		case <-time.After(parcelInterval):
		}
		shown, err := l.topics.Committed(ctx)
		if err != nil || covers(shown, offsets) {
			return shown, err
		}
	}
	return nil, fmt.Errorf("%s has not committed for %s", l.name, patience)
}

func covers(shown, offsets []int64) bool {
	for i, offset := range offsets {
		if shown[i] < offset {
			return false
		}
	}
	return true
}
