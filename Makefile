STATEMILL_TOOLS ?= $(CURDIR)/.tools
export STATEMILL_TOOLS

# Every target but race compiles as a release does, so they all share what is compiled. The tag leaves
# out a gRPC client for Google Cloud Storage that is never used, and slows every start.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath -tags=disable_grpc_modules
# This tag is only on test files and test programs, so it compiles no dependency again.
E2E = -tags disable_grpc_modules,e2e

# -count 1, because Go's test cache would not notice a change in the programs that some tests build.
# -vet off, because lint runs all of go vet.
TEST = go test -count 1 -vet off

.PHONY: build test race compile-race demo tools lint e2e golden chaos bench dist

# These need only Go.

build:
	go build -o bin/ ./cmd/statemill
	for stage in ingest render publish index; do ln -f bin/statemill bin/$$stage; done

# Many tests wait for a timer, so more of them run at once than there are cores.
test:
	GOGC=400 $(TEST) -p 4 -parallel 4 ./...

# The race detector also needs a C compiler. It also checks unsafe pointers, which only slows the translated C of SQLite.
RACE = -race -gcflags 'modernc.org/...=-d=checkptr=0'
race:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 $(TEST) $(RACE) -timeout 20m ./internal/... ./pkg/...

compile-race:
	CGO_ENABLED=1 go list $(RACE) -export -deps -test ./internal/... ./pkg/... >/dev/null

# With STAY=1 it adds a made-up history, and keeps the server running.
demo: build
	go run ./examples/demo $(if $(STAY),-stay)

dist:
	scripts/dist

# These need the real programs that `make tools` installs.

tools:
	scripts/install-tools

lint:
	$(STATEMILL_TOOLS)/bin/golangci-lint run --build-tags disable_grpc_modules ./...
	go vet $(E2E) ./...

# It runs the tests whose files have the tag e2e. `make test` runs all the others.
E2E_FILES = $(shell grep -rl --include '*_test.go' '^//go:build e2e' ./e2e | xargs grep -l '^func Test')
E2E_TESTS = $(shell sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' $(E2E_FILES) | paste -sd '|' -)
e2e:
	@$(TEST) $(E2E) -timeout 20m -run '^($(E2E_TESTS))$$' $(sort $(dir $(E2E_FILES)))

golden:
	$(TEST) $(E2E) ./e2e/differential -run Golden -update
	$(TEST) ./internal/server ./internal/cli -run IsUpToDate -update

SEEDS ?= 1
chaos:
	$(TEST) $(E2E) -timeout 0 -v ./e2e/chaos -run '^TestChaos$$' -versions 5000 -workspaces 50 -seeds $(SEEDS)

BENCH ?= .
bench:
	scripts/install-tools core bench
	$(TEST) $(E2E) -timeout 0 -p 1 -run '^$$' -bench '$(BENCH)' -benchtime 1x ./e2e/bench/...
	$(TEST) -run '^$$' -bench '$(BENCH)' -benchtime 101x ./pkg/jsonstate
