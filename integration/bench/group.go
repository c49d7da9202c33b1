//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"merger/integration/internal/peer"
	"merger/integration/internal/wide4"
)

const sixteenBuckets = "'bucket' = '16'"

var groupSizes = []int{1, 2, 4, 8, 16}

// inGroup returns the setup of an instance group: its first instance, with the other instances beside it.
func inGroup(count int, args ...string) setup {
	var all []setup
	args = append([]string{"--group", uuid.NewString(), "--group-timeout=1m"}, args...)
	for i := range count {
		all = append(all, setup{name: fmt.Sprint("a group of ", count), suffix: fmt.Sprint(i), args: args})
	}
	all[0].beside = all[1:]
	return all[0]
}

// twoInstances compares two instances on a core each with one process on one core. That process runs without --group.
func (b *bench) twoInstances() error {
	long := []string{"-D", "execution.checkpointing.interval=60s"}
	ratio, err := b.onOneCoreAndTwo(withOptions(sixteenBuckets), func(run int) [2]setup {
		two := inGroup(2, long...)
		two.name = fmt.Sprint("two instances, run ", run)
		two.wrapper = pinned("0")
		two.beside[0].wrapper = pinned("1")
		return [2]setup{{name: fmt.Sprint("one instance, run ", run), wrapper: pinned("0"), args: long}, two}
	})
	if err == nil {
		b.atLeast("two instances, times one instance's throughput", ratio, 1.7)
	}
	return err
}

// instances shows what each instance pays for the events of the others.
func (b *bench) instances() error {
	for _, count := range groupSizes {
		memory := fmt.Sprint(max(256, 1024/count), "MiB")
		instances := inGroup(count, "-D", "execution.checkpointing.interval=10min", "--memory", memory)
		r, err := b.work(instances, withOptions(sixteenBuckets))
		if err != nil {
			return err
		}
		micros := r.cpuPerEvent() * 1e6 / float64(count)
		fmt.Printf("each of %d instances takes %.2f µs of CPU for an event of the job\n", count, micros)
	}
	return nil
}

// contention runs instance groups at a low rate on a store with a high latency. Only their races for the table's next
// snapshot then limit them.
func (b *bench) contention() error {
	const latency, interval, watched = 50 * time.Millisecond, 10 * time.Second, 50 * time.Second
	backend := s3mem.New()
	fake := gofakes3.New(backend).Server()
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(latency)
		fake.ServeHTTP(w, r)
	}))
	defer store.Close()
	if err := backend.CreateBucket("lake"); err != nil {
		return err
	}
	shape := wide4.Shape{Endless: true, Options: sixteenBuckets + ","}
	for _, size := range groupSizes {
		l := &live{bench: b, job: job{setup: inGroup(size, "--memory=256MiB"), shape: shape, interval: interval}}
		l.prefix = fmt.Sprint("far", time.Now().UnixMilli())
		l.storeEnv = []string{
			"WAREHOUSE=s3://lake/" + l.prefix, "AWS_ENDPOINT_URL=" + store.URL,
			"AWS_ACCESS_KEY_ID=bench", "AWS_SECRET_ACCESS_KEY=bench", "AWS_EC2_METADATA_DISABLED=true",
		}
		if err := l.contend(watched); err != nil {
			return err
		}
	}
	return nil
}

func (l *live) contend(watched time.Duration) (err error) {
	stream := wide4.NewStream(l.shape, *events)
	l.folder, err = os.MkdirTemp(l.scratch, "far-")
	if err != nil {
		return err
	}
	opened, err := wide4.OpenTopics(l.ctx, l.broker.Address, l.prefix, stream)
	if err != nil {
		return err
	}
	l.topics = opened.Topics
	defer l.topics.Close()
	log.Printf("running %s on a slow store", l.name)
	l.process, err = l.start(l.job)
	if err != nil {
		return err
	}
	defer l.kill()
	if _, err := l.offer(gentleRate, l.interval); err != nil {
		return err
	}
	began := time.Now()
	delays, err := l.offer(gentleRate, watched)
	if err != nil {
		return err
	}
	commits, snapshots := l.logged(began)
	fmt.Printf("%s: %.2f snapshots a second; a commit takes %.1f s, and %.1f s at most; "+
		"99%% of events are readable after %.1f s\n",
		l.name, float64(snapshots)/time.Since(began).Seconds(),
		quantile(commits, 0.5), quantile(commits, 1), quantile(delays, 0.99))
	l.signal(syscall.SIGTERM)
	totals := exec.CommandContext(l.ctx, l.binary, "sql", "--output", "jsonl", "-f", wide4.Totals)
	got, err := peer.Output(totals, l.storeEnv...)
	if err == nil && strings.TrimSpace(got) != stream.Totals() {
		err = fmt.Errorf("the table has %s, and should have %s", got, stream.Totals())
	}
	return errors.Join(err, l.topics.Delete(l.ctx))
}

// logged returns the seconds of each commit of events since a time, and the number of all snapshots.
func (l *live) logged(since time.Time) (commits []float64, snapshots int) {
	for _, s := range l.all() {
		text, _ := os.ReadFile(l.path("log" + s.suffix))
		for line := range strings.Lines(string(text)) {
			var entry struct {
				Msg, TS  string
				Took     float64
				Snapshot int
			}
			err := json.Unmarshal([]byte(line), &entry)
			if err != nil || entry.Snapshot == 0 || entry.TS < since.Format("2006-01-02T15:04:05.000") {
				continue
			}
			snapshots++
			if entry.Msg == "committed" {
				commits = append(commits, entry.Took)
			}
		}
	}
	return commits, snapshots
}

// twoJobs gives two jobs half of the topics each, and compares them with one job that reads all topics.
func (b *bench) twoJobs() error {
	const rate = 40_000
	var cpus []float64
	second := setup{name: "the second job", only: "cd", suffix: "2"}
	for _, s := range []setup{merger, {name: "two jobs", only: "ab", beside: []setup{second}}} {
		err := b.withLive(s, nil, func(l *live) error {
			if _, err := l.offer(rate, *trialTime/4); err != nil {
				return err
			}
			before, beforeErr := l.cpu()
			began := time.Now()
			delays, err := l.offer(rate, *trialTime)
			after, afterErr := l.cpu()
			if err := errors.Join(beforeErr, err, afterErr); err != nil {
				return err
			}
			commits, _ := l.logged(began)
			cpus = append(cpus, (after - before).Seconds())
			micros := 1e6 * (after - before).Seconds() / rate / trialTime.Seconds()
			fmt.Printf("%s at %d events/s: %.1f µs of CPU each, %d commits of %.2f s\n",
				s.name, rate, micros, len(commits), quantile(commits, 0.5))
			delay := quantile(delays[len(delays)*2/3:], 0.99)
			b.atMost(s.name+", seconds until 99% of the last third's events are readable", delay, ourDelayMax)
			return nil
		})
		if err != nil {
			return err
		}
	}
	fmt.Printf("two jobs take %.2f times the CPU of one\n", cpus[1]/cpus[0])
	return nil
}
