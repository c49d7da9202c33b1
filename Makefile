export CGO_ENABLED := 0

VERSION  := $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LINTER   := bin/golangci-lint-v2.15.0
SEED     ?= 1
SEEDS    ?= 100000
FAULTS   ?= 1000000
HISTORIES ?= 2000
KILLS    ?= 1000
DISTURBANCES ?= 200
CHANGES  ?= 100000
FUZZTIME ?= 10m
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: build test race lint interop sim planted soak fuzz kills bench dist packages

build:
	go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o bin/merger ./cmd/merger

dist:
	deploy/dist.sh $(VERSION) dist $(PLATFORMS)

packages: dist
	integration/peer/peer install
	go test -tags interop -count 1 -timeout 30m -v -run '^TestPackage' ./integration

test:
	go test ./...

# The race detector needs a C compiler. MERGER_RACE builds the binary under test with it too.
race:
	CGO_ENABLED=1 MERGER_RACE=1 GORACE=atexit_sleep_ms=0 go test -race -timeout 30m ./...

$(LINTER):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
	mv bin/golangci-lint $@

lint: $(LINTER)
	go mod tidy -diff
	go vet -tags interop,planted ./...
	$(LINTER) run
	go test -count 1 ./integration/layers
	integration/peer/peer python -m ruff check --no-cache integration
	integration/peer/peer python -m mypy --cache-dir /dev/null --strict --ignore-missing-imports integration/peer/*.py

# Many of these tests wait on servers, so one more runs than there are cores.
interop:
	integration/peer/peer install
	go test -tags interop -count 1 -timeout 1h -parallel $$(($$(nproc) + 1)) -v -run '^TestInterop' ./integration

sim:
	go test -count 1 -timeout 0 -v ./integration/faults -seed $(SEED) -faults $(FAULTS) -keyless-seeds $(HISTORIES)
	go test -count 1 -timeout 0 -v ./integration/simulation -seed $(SEED) -seeds $(SEEDS)

planted:
	go test -tags planted -count 1 -timeout 1h -v -run TestPlantedBugs ./integration/faults

soak:
	integration/peer/peer install
	go test -tags interop -count 1 -timeout 0 -v -run TestInteropSoak ./integration -kills $(KILLS)
	go test -tags interop -count 1 -timeout 0 -v -run TestInteropGroupSoak ./integration -disturbances $(DISTURBANCES)
	go test -tags interop -count 1 -timeout 0 -v -run TestInteropPostgres ./integration -changes $(CHANGES)

fuzz:
	set -e; for file in $$(grep -rl --include '*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $$(dirname $$file); \
		done; \
	done

kills:
	integration/peer/peer install
	go test -tags interop -count 1 -timeout 1h -v -run 'TestInteropBroker/kills' ./integration -events 8000000

bench:
	go run ./integration/bench $(BENCHFLAGS) wide4 evolution

bench-%:
	go run ./integration/bench $(BENCHFLAGS) $*
