//go:build linux

package main

import (
	"fmt"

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
	changes := backlog{"debezium", wide4.Shape{Debezium: true}, int(debeziumFraction * float64(*events))}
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
