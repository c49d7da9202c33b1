package main

import (
	"strings"
	"testing"
)

func TestReport(t *testing.T) {
	for _, c := range []struct {
		name     string
		events   string
		want     string
		succeeds bool
	}{{
		name: "the slowest test comes first, with the time of its parallel subtests",
		events: `{"Action":"pass","Package":"p","Test":"TestSerial/part","Elapsed":2}
			{"Action":"pass","Package":"p","Test":"TestSerial","Elapsed":2.5}
			{"Action":"pause","Package":"p","Test":"TestParallel/long"}
			{"Action":"pause","Package":"p","Test":"TestParallel/short"}
			{"Action":"pass","Package":"p","Test":"TestParallel/long","Elapsed":3}
			{"Action":"pass","Package":"p","Test":"TestParallel/short","Elapsed":0.5}
			{"Action":"pass","Package":"p","Test":"TestParallel","Elapsed":0}`,
		want: "   3.50s  p TestParallel\n" +
			"   3.00s  p TestParallel/long\n" +
			"   2.50s  p TestSerial\n" +
			"   2.00s  p TestSerial/part\n" +
			"5 passed, 0 failed, 0 skipped\n",
		succeeds: true,
	}, {
		name: "failed and skipped tests show their output, and passing tests do not",
		events: `{"Action":"output","Package":"p","Test":"TestA","Output":"fine\n"}
			{"Action":"pass","Package":"p","Test":"TestA"}
			{"Action":"output","Package":"p","Test":"TestB","Output":"=== RUN   TestB\n"}
			{"Action":"output","Package":"p","Test":"TestB","Output":"got 1, want 2\n"}
			{"Action":"fail","Package":"p","Test":"TestB"}
			{"Action":"output","Package":"p","Test":"TestC","Output":"needs Linux\n"}
			{"Action":"skip","Package":"p","Test":"TestC"}`,
		want: "--- FAIL: TestB (p)\ngot 1, want 2\n" +
			"--- SKIP: TestC (p)\nneeds Linux\n" +
			"   0.00s  p TestA\n   0.00s  p TestB\n   0.00s  p TestC\n" +
			"failed: p TestB\n1 passed, 1 failed, 1 skipped\n",
	}, {
		name: "a timeout shows the output of the unfinished test",
		events: `{"Action":"pass","Package":"p","Test":"TestA"}
			{"Action":"output","Package":"p","Test":"TestB","Output":"panic: test timed out\n"}
			{"Action":"fail","Package":"p"}`,
		want: "--- UNFINISHED: TestB (p)\npanic: test timed out\n" +
			"   0.00s  p TestA\n   0.00s  p TestB\n" +
			"failed: p\n1 passed, 0 failed, 0 skipped\n",
	}, {
		name: "a package that does not compile fails the run",
		events: `{"Action":"build-output","Output":"a.go:1: undefined: x\n"}
			{"Action":"fail","Package":"p"}`,
		want: "a.go:1: undefined: x\nfailed: p\n0 passed, 0 failed, 0 skipped\n",
	}, {
		name:   "a run without tests fails",
		events: `{"Action":"pass","Package":"p"}`,
		want:   "0 passed, 0 failed, 0 skipped\n",
	}} {
		t.Run(c.name, func(t *testing.T) {
			var out strings.Builder
			r := newReport(&out, false)
			if err := r.read(strings.NewReader(c.events)); err != nil {
				t.Fatal(err)
			}
			r.printTimes()
			r.printTotals()
			if out.String() != c.want {
				t.Errorf("the report is\n%s\nwant\n%s", &out, c.want)
			}
			if r.succeeded() != c.succeeds {
				t.Errorf("succeeded() = %v, want %v", r.succeeded(), c.succeeds)
			}
		})
	}
}
