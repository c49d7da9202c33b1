export CGO_ENABLED := 0

# A failure of go test must not be hidden by the program that its output is piped to.
SHELL       := bash
.SHELLFLAGS := -o pipefail -c

VERSION  := $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
# The linters are kept outside the clone, so that a fresh clone finds them.
CACHE    := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/merger-lint
LINTER   := $(CACHE)/golangci-lint-v2.15.0
SEED     ?= 1
SEEDS    ?= 100000
FAULTS   ?= 1000000
JOB_FAULTS ?= 20000
CHANGE_SEEDS ?= 200
HISTORIES ?= 2000
QUERY_SEEDS ?= 20000
KILLS    ?= 1000
STAR_KILLS ?= 100
DISTURBANCES ?= 200
CHANGES  ?= 100000
FUZZTIME ?= 10m
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# TIMED ends a go test command. It prints the failures, and then each test's time, slowest first.
TIMED := -json | go run ./integration/testtimes

# CONCURRENT lists the packages whose goroutines share memory, and the simulation that runs them together.
CONCURRENT := ./checkpoint/... ./engine/lsm/... ./sink/... ./internal/runtime/... ./internal/source/... \
	./internal/state/... ./internal/storage/... ./integration/faults/jobs

# SLOW_UNDER_RACE lists model tests that take ten times as long under the race detector, and whose goroutines other tests
# start too. make test and make race-all run them.
SLOW_UNDER_RACE := TestEveryWayOfWritingAgreesWithAMap|TestRandomQueries

.PHONY: build test race race-all lint interop interop-all record sim planted soak fuzz kills bench dist packages

build:
	go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o bin/merger ./cmd/merger

dist:
	deploy/dist.sh $(VERSION) dist $(PLATFORMS)

packages: dist
	integration/peer/peer install
	go test -tags interop -count 1 -timeout 30m -v -run '^TestPackage' ./integration

test:
	go test ./...

# The race detector needs a C compiler. Without atexit_sleep_ms=0, every process sleeps for a second before it exits.
race:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -count 1 -skip '$(SLOW_UNDER_RACE)' $(CONCURRENT) $(TIMED)

# MERGER_RACE builds the binary under test with the race detector too.
race-all:
	CGO_ENABLED=1 MERGER_RACE=1 GORACE=atexit_sleep_ms=0 go test -race -count 1 -timeout 30m ./... $(TIMED)

$(LINTER):
	GOBIN=$(CACHE) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
	mv $(CACHE)/golangci-lint $@

# golangci-lint includes the checks of go vet.
lint: $(LINTER)
	go mod tidy -diff
	$(LINTER) run
	go test -count 1 ./integration/layers
	integration/peer/peer python -m ruff check --no-cache integration
	integration/peer/peer python -m mypy --cache-dir $(CACHE)/mypy --strict --ignore-missing-imports integration/peer/*.py

# The quick tests against real servers and readers. integration/main_test.go explains the prefixes of the names.
interop:
	integration/peer/peer install
	go test -tags interop -count 1 -timeout 30m -run '^TestInterop' ./integration $(TIMED) -logs

# Many of the slow tests wait on servers, so two more tests run at a time than there are cores.
interop-all:
	integration/peer/peer install
	go test -tags interop -count 1 -timeout 1h -parallel $$(($$(nproc) + 2)) -run '^Test(Interop|Slow)' ./integration \
		$(TIMED) -logs

# Records Flink's results for the random jobs again. Do so after a change to their generator or to Flink's version.
record:
	integration/peer/peer install
	go test -tags interop -count 1 -timeout 30m -v -run TestSlowRandomJobsAgreeWithFlink ./integration -record

sim:
	go test -count 1 -timeout 0 -v ./integration/faults -seed $(SEED) -faults $(FAULTS) -keyless-seeds $(HISTORIES)
	go test -count 1 -timeout 0 -v ./integration/faults/jobs -seed $(SEED) -faults $(JOB_FAULTS) -seeds $(CHANGE_SEEDS) \
		-query-seeds $(QUERY_SEEDS)
	go test -count 1 -timeout 0 -v ./integration/simulation -seed $(SEED) -seeds $(SEEDS)

planted:
	go test -tags planted -count 1 -timeout 1h -v -run TestPlantedBugs ./integration/faults

soak:
	integration/peer/peer install
	go test -tags interop -count 1 -timeout 0 -v -run TestSlowSoak ./integration -kills $(KILLS)
	go test -tags interop -count 1 -timeout 0 -v -run TestSlowStarSoak ./integration -star-kills $(STAR_KILLS)
	go test -tags interop -count 1 -timeout 0 -v -run TestSlowGroupSoak ./integration -disturbances $(DISTURBANCES)
	go test -tags interop -count 1 -timeout 0 -v -run TestInteropShop ./integration -changes $(CHANGES)

fuzz:
	set -e; for file in $$(grep -rl --include '*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $$(dirname $$file); \
		done; \
	done

kills:
	integration/peer/peer install
	go test -tags interop -count 1 -timeout 1h -v -run TestSlowKills ./integration -events 8000000

bench:
	go run ./integration/bench $(BENCHFLAGS) wide4 star star-heap evolution

bench-%:
	go run ./integration/bench $(BENCHFLAGS) $*
