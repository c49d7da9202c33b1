//go:build linux

package main

import (
	"fmt"
	"time"

	"merger/integration/internal/wide4"
)

// before compares this build with the one that -against names, on wide4 and on its change stream. The two builds take
// turns at going first. The median ratio counts, since the speed of a shared machine drifts by more than the limit.
func (b *bench) before() error {
	if *against == "" {
		fmt.Println("-against names no binary to compare with")
		return nil
	}
	const pairs = 7
	changes := changesBacklog(wide4.Shape{})
	for _, l := range []backlog{headlineBacklog(), changes} {
		var wallRatios, cpuRatios []float64
		for pair := range pairs {
			setups := [2]setup{
				{name: fmt.Sprint("this build, run ", pair+1)},
				{name: fmt.Sprint("the other build, run ", pair+1), binary: *against},
			}
			var results [2]*result
			for turn := range setups {
				which := (pair + turn) % len(setups)
				var err error
				results[which], err = b.work(setups[which], l)
				if err != nil {
					return err
				}
			}
			wallRatios = append(wallRatios, results[0].wall.Seconds()/results[1].wall.Seconds())
			cpuRatios = append(cpuRatios, results[0].cpuPerEvent()/results[1].cpuPerEvent())
		}
		fmt.Printf("%s, times the other build's CPU: %.2f\n", l.name, quantile(cpuRatios, 0.5))
		b.atMost(l.name+", times the other build's time", quantile(wallRatios, 0.5), 1.05)
	}
	return nil
}

// beforeLive compares the two builds as running jobs with 1 s checkpoints. Both jobs run side by side, and take turns
// at getting events. A job's highest rate is bounded by its CPU time for each event, so that is what is compared.
func (b *bench) beforeLive() error {
	if *against == "" {
		fmt.Println("-against names no binary to compare with")
		return nil
	}
	return b.withLive(setup{name: "this build, run 1"}, nil, func(this *live) error {
		return b.withLive(setup{name: "the other build, run 1", binary: *against}, nil, func(other *live) error {
			return b.compareLive([2]*live{this, other})
		})
	})
}

func (b *bench) compareLive(jobs [2]*live) error {
	const (
		turns    = 8
		rate     = 120_000
		turnTime = 10 * time.Second
	)
	var cpuAtStart [2]time.Duration
	for i, l := range jobs {
		// The first events make the job load its local state.
		if _, err := l.offer(rate, turnTime/2); err != nil {
			return err
		}
		var err error
		cpuAtStart[i], err = l.cpu()
		if err != nil {
			return err
		}
	}
	var delays [2][]float64
	for turn := range turns {
		for i := range jobs {
			which := (turn + i) % len(jobs)
			turnDelays, err := jobs[which].offer(rate, turnTime)
			if err != nil {
				return err
			}
			delays[which] = append(delays[which], turnDelays...)
		}
	}
	var cpuSeconds [2]float64
	for i, l := range jobs {
		cpu, err := l.cpu()
		if err != nil {
			return err
		}
		cpuSeconds[i] = (cpu - cpuAtStart[i]).Seconds()
		fmt.Printf("%s: %.1f µs of CPU time for each event; readable after %.2f s (median), %.2f s (99%%)\n", l.name,
			cpuSeconds[i]*1e6/(turns*rate*turnTime.Seconds()), quantile(delays[i], 0.5), quantile(delays[i], 0.99))
	}
	b.atMost("a running job, times the other build's CPU", cpuSeconds[0]/cpuSeconds[1], 1.05)
	return nil
}
