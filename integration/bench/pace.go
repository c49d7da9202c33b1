//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

var trialTime = flag.Duration("trial", time.Minute, "how long each rate is tried")

const (
	// gentleRate is a number of events a second that both systems keep up with.
	gentleRate = 2000
	// merger sustains a rate if, in the last third of a trial, 99% of events are readable within ourDelayMax seconds.
	ourDelayMax = 5
	// theirDelayMax is the same for Flink, whose checkpoints take some ten seconds at any rate.
	theirDelayMax = 30
	// rateStep is the factor between two trials.
	rateStep = 1.25
)

// highestRate goes up or down from a guess, step by step, until one rate has been sustained and another has not.
func (l *live) highestRate(guess, delayMax float64) (sustained float64, err error) {
	rate := guess
	hasFailed := false
	for sustained == 0 || !hasFailed {
		delays, err := l.offer(int(rate), *trialTime)
		if err != nil {
			return 0, err
		}
		delay := quantile(delays[len(delays)*2/3:], 0.99)
		fmt.Printf("%s at %.0f events/s: %.1f s\n", l.name, rate, delay)
		if delay <= delayMax {
			sustained = rate
			rate *= rateStep
			continue
		}
		hasFailed = true
		rate /= rateStep
		if rate < gentleRate {
			return 0, fmt.Errorf("%s sustains no rate", l.name)
		}
	}
	return sustained, nil
}

func (b *bench) rate() error {
	var ours, theirs float64
	err := b.withLive(merger, nil, func(l *live) (err error) {
		ours, err = l.highestRate(150_000, ourDelayMax)
		if err != nil {
			return err
		}
		// The overload has left compactions to do. They must not count against the lower rate.
		if _, err := l.offer(int(ours/2), *trialTime/2); err != nil {
			return err
		}
		delays, err := l.offer(int(ours/2), *trialTime*3/2)
		if err == nil {
			fmt.Printf("merger sustains %.0f events/s. At half of that, the median event is readable after %.2f s\n",
				ours, quantile(delays, 0.5))
			b.atMost("at half the highest rate, seconds until 99% of events are readable", quantile(delays, 0.99), 2)
		}
		return err
	})
	if err != nil || *alone {
		return err
	}
	err = b.withLive(flink, nil, func(l *live) (err error) {
		theirs, err = l.highestRate(12_000, theirDelayMax)
		return err
	})
	if err == nil {
		fmt.Printf("Flink sustains %.0f events/s\n", theirs)
		b.atLeast("highest rate, times Flink's", ours/theirs, 8)
	}
	return err
}

// crash kills the job while events arrive, starts it again at once, and returns the seconds until it commits an event
// that came after the kill.
func (l *live) crash(keepsState bool) (float64, error) {
	if _, err := l.offer(gentleRate, 10*time.Second); err != nil {
		return 0, err
	}
	time.Sleep(time.Second) // Flink has then committed what it has shown.
	inFlight := l.topics.Prepare(gentleRate)
	later := l.topics.Prepare(gentleRate)
	if err := l.topics.Send(l.ctx, inFlight); err != nil {
		return 0, err
	}
	killed := time.Now()
	l.kill()
	if !keepsState {
		if err := os.Rename(l.path("state"), l.path("lost-state")); err != nil {
			return 0, err
		}
	}
	if err := l.resume(); err != nil {
		return 0, err
	}
	if err := l.topics.Send(l.ctx, later); err != nil {
		return 0, err
	}
	_, err := l.await(l.ctx, later.Ends)
	return time.Since(killed).Seconds(), err
}

// resume starts a job that has run before.
func (l *live) resume() error {
	var args []string
	if l.flink {
		// Each start of Flink retains one checkpoint. Its local files are of no use to the next start.
		found, _ := filepath.Glob(l.path("checkpoints/*/chk-*/_metadata"))
		if len(found) == 0 {
			return errors.New("there is no checkpoint to resume from")
		}
		newest := slices.MaxFunc(found, func(a, b string) int { return checkpointNumber(a) - checkpointNumber(b) })
		args = []string{"-D", "execution.state-recovery.path=file://" + newest}
	}
	p, err := l.start(l.job, args...)
	if err == nil {
		l.process = p
	}
	return err
}

func checkpointNumber(metadataFile string) int {
	number, _ := strconv.Atoi(strings.TrimPrefix(filepath.Base(filepath.Dir(metadataFile)), "chk-"))
	return number
}

func (b *bench) recovery() error {
	var warm, cold, theirs float64
	err := b.withLive(merger, nil, func(l *live) (err error) {
		warm, err = l.crash(true)
		if err == nil {
			cold, err = l.crash(false)
		}
		return err
	})
	if err != nil {
		return err
	}
	fmt.Printf("merger commits after %.2f s, and after %.2f s without its state\n", warm, cold)
	if *alone {
		return nil
	}
	err = b.withLive(flink, nil, func(l *live) (err error) {
		theirs, err = l.crash(true)
		return err
	})
	if err == nil {
		fmt.Printf("Flink commits after %.2f s\n", theirs)
		b.atLeast("recovery with local state, times sooner", theirs/warm, 15)
		b.atLeast("recovery without it, times sooner", theirs/cold, 4)
	}
	return err
}

func (b *bench) idle() error {
	const settling, watched = 5 * time.Second, time.Minute
	return b.withLive(merger, nil, func(l *live) error {
		time.Sleep(settling)
		before, beforeErr := l.cpu()
		first, firstErr := os.ReadFile(l.table() + "/snapshot/LATEST")
		time.Sleep(watched)
		after, afterErr := l.cpu()
		last, lastErr := os.ReadFile(l.table() + "/snapshot/LATEST")
		var from, to float64
		_, scanErr := fmt.Sscan(string(first)+" "+string(last), &from, &to)
		if err := errors.Join(beforeErr, firstErr, afterErr, lastErr, scanErr); err != nil {
			return err
		}
		b.atMost("idle, percent of a core", 100*(after-before).Seconds()/watched.Seconds(), 1)
		b.atMost("idle, new snapshots", to-from, 0)
		return nil
	})
}
