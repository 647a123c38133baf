version: "2"

run:
  build-tags: [e2e]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/statemill/statemill]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  exclusions:
    # A deferred Close of what was only read, and printing to a terminal.
    presets: [std-error-handling]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
      explicit-exhaustive-switch: true
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unused-parameter
        - name: var-naming
    # Each folder of internal/ is a layer of docs/architecture.md. Its rule keeps the layers below it from importing it.
    depguard:
      rules:
        cmd:
          files: ["${base-path}/cmd/**"]
          list-mode: strict
          allow:
            - os$
            - github.com/statemill/statemill/internal/cli$
            - github.com/statemill/statemill/internal/server/wiring$
        cli:
          files: ["${base-path}/internal/{server,pipeline,query,terraform,store,api,helpers,fixtures}/**", "!$test", "!**/*test/*.go"]
          deny: [{ pkg: github.com/statemill/statemill/internal/cli }]
        server:
          files: ["${base-path}/internal/{pipeline,query,terraform,store,api,helpers,fixtures}/**", "!$test", "!**/*test/*.go"]
          deny: [{ pkg: github.com/statemill/statemill/internal/server }]
        pipeline:
          files: ["${base-path}/internal/{query,terraform,store,api,helpers,fixtures}/**", "!$test", "!**/*test/*.go"]
          deny: [{ pkg: github.com/statemill/statemill/internal/pipeline }]
        query:
          files: ["${base-path}/internal/{terraform,store,api,helpers,fixtures}/**", "!$test", "!**/*test/*.go"]
          deny: [{ pkg: github.com/statemill/statemill/internal/query }]
        terraform:
          files: ["${base-path}/internal/{store,api,helpers,fixtures}/**", "!$test", "!**/*test/*.go"]
          deny: [{ pkg: github.com/statemill/statemill/internal/terraform }]
        store:
          files: ["${base-path}/internal/{api,helpers,fixtures}/**", "!$test", "!**/*test/*.go"]
          deny: [{ pkg: github.com/statemill/statemill/internal/store }]
        api:
          files: ["${base-path}/internal/{helpers,fixtures}/**", "!$test", "!**/*test/*.go"]
          deny: [{ pkg: github.com/statemill/statemill/internal/api }]
        stages:
          files: ["${base-path}/internal/pipeline/**", "!$test", "!**/*test/*.go"]
          deny:
            - { pkg: github.com/statemill/statemill/internal/pipeline/render, desc: no stage imports another }
            - { pkg: github.com/statemill/statemill/internal/pipeline/publish, desc: no stage imports another }
            - { pkg: github.com/statemill/statemill/internal/pipeline/notify, desc: no stage imports another }
            - { pkg: github.com/statemill/statemill/internal/pipeline/follow, desc: no stage imports another }
            - { pkg: github.com/statemill/statemill/internal/pipeline/backfill, desc: no stage imports another }
            - { pkg: github.com/statemill/statemill/internal/pipeline/adopt, desc: no stage imports another }
            - { pkg: github.com/statemill/statemill/internal/pipeline/replay, desc: no stage imports another }
            - { pkg: github.com/statemill/statemill/internal/pipeline/maintenance, desc: no stage imports another }
        no-client:
          files: ["${base-path}/internal/{server,query,terraform,store}/**", "${base-path}/internal/pipeline/{ingest,render,publish,notify,follow,maintenance}/**", "!$test", "!**/*test/*.go"]
          deny:
            - { pkg: github.com/statemill/statemill/internal/api/client, desc: a server does not call itself }
        no-nats:
          files: ["${base-path}/internal/{api,helpers}/**", "${base-path}/internal/store/record/**", "!$test"]
          deny:
            - { pkg: github.com/nats-io, desc: what is sent and what is stored do not depend on NATS }
        record:
          files: ["${base-path}/internal/store/record/**", "!$test"]
          deny:
            - { pkg: github.com/statemill/statemill/internal/api$, desc: what is stored does not depend on what is sent }
        providers:
          files: ["${base-path}/internal/**", "!${base-path}/internal/{cli,server/wiring,terraform/schemafetch}/**", "!$test"]
          deny:
            - { pkg: github.com/statemill/statemill/internal/terraform/schemafetch, desc: only the CLI and the fetcher of serve run providers }
        tests:
          files: ["${base-path}/internal/**", "!$test", "!**/*test/*.go"]
          deny:
            - { pkg: github.com/statemill/statemill/e2e, desc: the product does not import its tests }
            - { pkg: github.com/statemill/statemill/internal/fixtures, desc: the product does not import test data }
        pkg:
          files: ["${base-path}/pkg/**", "!$test"]
          deny:
            - { pkg: github.com/statemill/statemill/internal, desc: pkg stands alone }
        pure:
          files: ["${base-path}/pkg/jsonstate/**", "${base-path}/pkg/internal/**", "!$test"]
          deny:
            - { pkg: net, desc: "the renderer has no network, disk, clock or logger" }
            - { pkg: os, desc: "the renderer has no network, disk, clock or logger" }
            - { pkg: time, desc: "the renderer has no network, disk, clock or logger" }
            - { pkg: log, desc: "the renderer has no network, disk, clock or logger" }
            - { pkg: go.uber.org/zap, desc: "the renderer has no network, disk, clock or logger" }
        go-tfe:
          files: ["$all", "!${base-path}/internal/terraform/platform/**"]
          deny:
            - { pkg: github.com/hashicorp/go-tfe, desc: only internal/terraform/platform imports go-tfe }
