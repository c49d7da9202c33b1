package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// listedSubtestSeconds is the least time for which a subtest gets its own line in the list of times.
const listedSubtestSeconds = 1

// event is one line of go test -json. See go doc cmd/test2json.
type event struct {
	Action  string
	Package string
	// Test is empty in an event about the whole package.
	Test    string
	Output  string
	Elapsed float64
}

// testID names a test or a subtest.
type testID struct {
	pkg  string
	name string
}

// topLevel returns the top-level test that a subtest belongs to. A top-level test belongs to itself.
func (id testID) topLevel() testID {
	name, _, _ := strings.Cut(id.name, "/")
	return testID{id.pkg, name}
}

// test is what is known about a test that has started.
type test struct {
	// output holds what the test has printed, without the lines that only mark its progress.
	output []string
	// parallel is true if the test has called t.Parallel.
	parallel bool
	finished bool
	seconds  float64
}

// report collects the events of one run of go test.
type report struct {
	out      io.Writer
	showLogs bool
	tests    map[testID]*test
	// outcomes counts the tests by their final action: pass, fail or skip.
	outcomes map[string]int
	// failures names the tests and packages that have failed.
	failures []string
}

func newReport(out io.Writer, showLogs bool) *report {
	return &report{out: out, showLogs: showLogs, tests: map[testID]*test{}, outcomes: map[string]int{}}
}

// read handles all lines of the input. A line that is not JSON is printed as it is.
func (r *report) read(in io.Reader) error {
	lines := bufio.NewReader(in)
	for {
		line, err := lines.ReadString('\n')
		var e event
		switch {
		case json.Unmarshal([]byte(line), &e) != nil:
			fmt.Fprint(r.out, line)
		case e.Test == "":
			r.handlePackageEvent(e)
		default:
			r.handleTestEvent(e)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (r *report) handlePackageEvent(e event) {
	switch e.Action {
	case "output", "build-output":
		if e.Output != "PASS\n" && !strings.Contains(e.Output, "[no test files]") {
			fmt.Fprint(r.out, e.Output)
		}
	case "fail":
		r.failures = append(r.failures, e.Package)
		// After a panic or a timeout, the stack trace is in the output of a test that never finished.
		for id, t := range r.tests {
			if id.pkg == e.Package && !t.finished && len(t.output) > 0 {
				r.printOutput("UNFINISHED", id)
			}
		}
	}
}

func (r *report) handleTestEvent(e event) {
	id := testID{e.Package, e.Test}
	if r.tests[id] == nil {
		r.tests[id] = &test{}
	}
	t := r.tests[id]
	switch e.Action {
	case "pause":
		t.parallel = true
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") && !strings.HasPrefix(e.Output, "--- ") {
			t.output = append(t.output, e.Output)
		}
	case "pass", "fail", "skip":
		t.finished = true
		t.seconds = e.Elapsed
		r.outcomes[e.Action]++
		if e.Action == "fail" {
			r.failures = append(r.failures, id.pkg+" "+id.name)
		}
		if e.Action != "pass" || (r.showLogs && len(t.output) > 0) {
			r.printOutput(strings.ToUpper(e.Action), id)
		}
	}
}

func (r *report) printOutput(outcome string, id testID) {
	fmt.Fprintf(r.out, "--- %s: %s (%s)\n%s", outcome, id.name, id.pkg, strings.Join(r.tests[id].output, ""))
}

// printTimes lists all top-level tests and the slow subtests, slowest first. Go leaves parallel subtests out of their
// parent's time, so their times are added to that of the top-level test here.
func (r *report) printTimes() {
	seconds := map[testID]float64{}
	for id, t := range r.tests {
		top := id.topLevel()
		if id == top || t.parallel {
			seconds[top] += t.seconds
		}
		if id != top && t.seconds >= listedSubtestSeconds {
			seconds[id] = t.seconds
		}
	}
	slowestFirst := func(a, b testID) int {
		return cmp.Or(cmp.Compare(seconds[b], seconds[a]), cmp.Compare(a.pkg, b.pkg), cmp.Compare(a.name, b.name))
	}
	for _, id := range slices.SortedFunc(maps.Keys(seconds), slowestFirst) {
		fmt.Fprintf(r.out, "%7.2fs  %s %s\n", seconds[id], id.pkg, id.name)
	}
}

// printTotals repeats the failures, which the list of times has pushed off the screen, and counts the tests.
func (r *report) printTotals() {
	for _, name := range r.failures {
		fmt.Fprintln(r.out, "failed:", name)
	}
	fmt.Fprintf(r.out, "%d passed, %d failed, %d skipped\n", r.outcomes["pass"], r.outcomes["fail"], r.outcomes["skip"])
}

// succeeded reports whether at least one test has passed and nothing has failed.
func (r *report) succeeded() bool {
	return r.outcomes["pass"] > 0 && len(r.failures) == 0
}
