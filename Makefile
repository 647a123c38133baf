STATEMILL_TOOLS ?= $(CURDIR)/.tools
export STATEMILL_TOOLS

# The tag leaves out a gRPC client for Google Cloud Storage that is never used, and slows every start.
BUILD_FLAGS = -tags disable_grpc_modules

.PHONY: build test race demo tools lint e2e golden chaos bench dist

# These need only Go.

build:
	go build $(BUILD_FLAGS) -o bin/ ./cmd/...

# -count 1, because Go's test cache would not notice a change in the programs that some tests build.
test:
	go test -count 1 ./...

# The race detector also needs a C compiler.
race:
	CGO_ENABLED=1 go test -race -count 1 -timeout 20m ./internal/... ./pkg/...

# With STAY=1 it adds a made-up history, and keeps the server running.
demo: build
	go run ./examples/demo $(if $(STAY),-stay)

dist:
	scripts/dist

# These need the real programs that `make tools` installs.

tools:
	scripts/install-tools

lint:
	$(STATEMILL_TOOLS)/bin/golangci-lint run ./...
	go vet -tags e2e ./...

e2e:
	go test -tags e2e -count 1 -timeout 20m ./e2e/...

golden:
	go test -tags e2e -count 1 ./e2e/differential -run Golden -update
	go test -count 1 ./internal/server ./internal/cli -run IsUpToDate -update

SEEDS ?= 1
chaos:
	go test -tags e2e -timeout 0 -count 1 -v ./e2e/chaos -run '^TestChaos$$' -versions 5000 -workspaces 50 -seeds $(SEEDS)

BENCH ?= .
bench:
	scripts/install-tools core bench
	go test -tags e2e -timeout 0 -p 1 -run '^$$' -bench '$(BENCH)' -benchtime 1x ./e2e/bench/...
	go test -run '^$$' -bench '$(BENCH)' -benchtime 101x ./pkg/jsonstate
