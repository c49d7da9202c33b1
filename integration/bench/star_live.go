//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"merger/integration/internal/peer"
	"merger/integration/internal/star"
)

var (
	ourStarRate   = flag.Float64("star-rate", 100_000, "the first rate that star-live tries on merger; 0 tries none")
	theirStarRate = flag.Float64("star-flink-rate", 10_000, "the first rate that star-live tries on Flink")
)

// liveStar is a job that has loaded star from topics of its own, and can go on with more changes.
type liveStar struct {
	live
	stream *star.Stream
	// load holds the figures of the loading.
	load *result
}

// loadStar runs an endless job until it has read a backlog, and then stops it.
func (b *bench) loadStar(s setup) (_ *liveStar, err error) {
	l := &liveStar{live: live{bench: b}, stream: star.NewStream(*starChanges)}
	l.job = job{setup: s, script: star.Job{Endless: true}.Script(), interval: starInterval}
	l.prefix = fmt.Sprint("live", time.Now().UnixMilli())
	l.folder, err = os.MkdirTemp(b.scratch, "live-")
	if err != nil {
		return nil, err
	}
	opened, err := star.OpenTopics(b.ctx, b.broker.Address, l.prefix, l.stream)
	if err != nil {
		return nil, err
	}
	l.topics = opened.Topics
	if err := l.topics.Fill(b.ctx, *starChanges); err != nil {
		return nil, err
	}
	syscall.Sync()
	log.Printf("loading star with %s", s.name)
	l.process, err = b.start(l.job)
	if err != nil {
		return nil, err
	}
	defer l.kill()
	if _, err := l.await(b.ctx, l.topics.Prepare(0).Ends); err != nil {
		return nil, err
	}
	wall := time.Since(l.started)
	l.stop()
	l.load = resultOf(l.job, l.process, *starChanges)
	l.load.wall = wall
	return l, nil
}

// loadedFlink returns the Flink job on RocksDB that has loaded star. The loading takes minutes, so it is done once.
func (b *bench) loadedFlink() (*liveStar, error) {
	if b.flinkOnStar != nil {
		return b.flinkOnStar, nil
	}
	if _, err := peer.Output(peer.Command(b.ctx, "rocksdb")); err != nil {
		return nil, err
	}
	l, err := b.loadStar(flinkOnRocksDB)
	if err != nil {
		return nil, err
	}
	b.flinkOnStar = l
	// An endless job may wait a whole interval for its last checkpoint. That time is not held against Flink.
	l.load.startUp = starInterval
	return l, b.completeStar(l.load, l.stream.Totals())
}

// liveFigures are those of a job on the loaded table, with a checkpoint each second.
type liveFigures struct {
	// warm and cold are the seconds from a kill to the next commit, with and without local state.
	warm, cold float64
	// rate is the highest rate that has been sustained.
	rate float64
}

// measure resumes the job, takes its figures, checks its table, and removes its topics and files.
func (l *liveStar) measure(firstRate, delayMax float64) (figures liveFigures, err error) {
	defer l.topics.Close()
	l.interval = time.Second
	if err := l.resume(); err != nil {
		return figures, err
	}
	defer func() { l.kill() }()
	figures.warm, err = l.crash(true)
	if err == nil && !l.flink {
		figures.cold, err = l.crash(false)
	}
	if err == nil && *ourStarRate > 0 {
		figures.rate, err = l.highestRate(firstRate, delayMax)
	}
	if err != nil {
		return figures, err
	}
	l.stop()
	_, err = l.checkStar(l.job, l.stream.Totals())
	return figures, errors.Join(err, l.topics.Delete(l.ctx), os.RemoveAll(l.folder))
}

func (b *bench) starLive() error {
	loaded, err := b.loadStar(merger)
	if err != nil {
		return err
	}
	ours, err := loaded.measure(*ourStarRate, ourDelayMax)
	fmt.Printf("merger commits after %.2f s, and after %.2f s without its state. It sustains %.0f changes/s\n",
		ours.warm, ours.cold, ours.rate)
	if err != nil || *alone {
		return err
	}
	loaded, err = b.loadedFlink()
	if err != nil {
		return err
	}
	theirs, err := loaded.measure(*theirStarRate, theirDelayMax)
	fmt.Printf("Flink commits after %.2f s. It sustains %.0f changes/s\n", theirs.warm, theirs.rate)
	if err != nil {
		return err
	}
	b.atLeast("star, recovery with local state, times sooner", theirs.warm/ours.warm, 20)
	b.atLeast("star, recovery without it, times sooner", theirs.warm/ours.cold, 4)
	if *ourStarRate > 0 {
		b.atLeast("star, highest rate, times that of Flink on RocksDB", ours.rate/theirs.rate, 8)
	}
	return nil
}
