// Testtimes turns the output of go test -json into a report for people:
//
//	go test -json ./... | go run ./integration/testtimes
//
// While the tests run, it prints each package's result and the output of each test that fails or is skipped. At the
// end it lists the tests by their time, slowest first. It exits with status 1 if anything failed or no test ran.
package main

import (
	"flag"
	"log"
	"os"
)

func main() {
	showLogs := flag.Bool("logs", false, "also print what passing tests have logged")
	flag.Parse()
	r := newReport(os.Stdout, *showLogs)
	if err := r.read(os.Stdin); err != nil {
		log.Fatal(err)
	}
	r.printTimes()
	r.printTotals()
	if !r.succeeded() {
		os.Exit(1)
	}
}
