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
    # Each rule from programs to types keeps one layer of docs/architecture.md from those below it. Stages
    # may not import each other, nor may the two packages of types. A package that no rule names is in the lowest layer.
    depguard:
      rules:
        cmd:
          files: ["${base-path}/cmd/**"]
          list-mode: strict
          allow:
            - os$
            - github.com/statemill/statemill/internal/cli$
            - github.com/statemill/statemill/internal/wiring$
        programs:
          files: ["${base-path}/internal/**", "!${base-path}/internal/{cli,wiring}/**", "!$test", "!**/*test/*.go"]
          deny:
            - pkg: github.com/statemill/statemill/internal/cli$
            - pkg: github.com/statemill/statemill/internal/cli/
            - pkg: github.com/statemill/statemill/internal/wiring
        serving:
          files: ["${base-path}/internal/**", "!${base-path}/internal/{cli,wiring,server,web}/**", "!$test", "!**/*test/*.go"]
          deny:
            - pkg: github.com/statemill/statemill/internal/server
            - pkg: github.com/statemill/statemill/internal/web
        stages:
          files: ["${base-path}/internal/**", "!${base-path}/internal/{cli,wiring,server,web}/**", "!$test", "!**/*test/*.go"]
          deny:
            - pkg: github.com/statemill/statemill/internal/render
            - pkg: github.com/statemill/statemill/internal/publish
            - pkg: github.com/statemill/statemill/internal/notify
            - pkg: github.com/statemill/statemill/internal/index$
            - pkg: github.com/statemill/statemill/internal/follow
            - pkg: github.com/statemill/statemill/internal/backfill
            - pkg: github.com/statemill/statemill/internal/replay
            - pkg: github.com/statemill/statemill/internal/maintenance
        shared-work:
          files: ["${base-path}/internal/**", "!${base-path}/internal/{cli,wiring,server,web,render,publish,notify,index,follow,backfill,replay,maintenance,ingest,source,history,status,diff,auth,loader,telemetry}/**", "!$test", "!**/*test/*.go"]
          deny:
            - pkg: github.com/statemill/statemill/internal/ingest
            - pkg: github.com/statemill/statemill/internal/source
            - pkg: github.com/statemill/statemill/internal/history
            - pkg: github.com/statemill/statemill/internal/status
            - pkg: github.com/statemill/statemill/internal/diff
            - pkg: github.com/statemill/statemill/internal/auth
            - pkg: github.com/statemill/statemill/internal/loader
            - pkg: github.com/statemill/statemill/internal/telemetry
        outside-world:
          files: ["${base-path}/internal/**", "!${base-path}/internal/{cli,wiring,server,web,render,publish,notify,index,follow,backfill,replay,maintenance,ingest,source,history,status,diff,auth,loader,telemetry,platform,schemafetch,client}/**", "!$test", "!**/*test/*.go"]
          deny:
            - pkg: github.com/statemill/statemill/internal/platform
            - pkg: github.com/statemill/statemill/internal/schemafetch
            - pkg: github.com/statemill/statemill/internal/client
        storage:
          files: ["${base-path}/internal/**", "!${base-path}/internal/{cli,wiring,server,web,render,publish,notify,index,follow,backfill,replay,maintenance,ingest,source,history,status,diff,auth,loader,telemetry,platform,schemafetch,client,worker,ledger,catalog,blobstore,natsd}/**", "!$test", "!**/*test/*.go"]
          deny:
            - pkg: github.com/statemill/statemill/internal/worker
            - pkg: github.com/statemill/statemill/internal/ledger
            - pkg: github.com/statemill/statemill/internal/catalog
            - pkg: github.com/statemill/statemill/internal/blobstore
            - pkg: github.com/statemill/statemill/internal/natsd
        types:
          files: ["${base-path}/internal/**", "!${base-path}/internal/{cli,wiring,server,web,render,publish,notify,index,follow,backfill,replay,maintenance,ingest,source,history,status,diff,auth,loader,telemetry,platform,schemafetch,client,worker,ledger,catalog,blobstore,natsd}/**", "!$test", "!**/*test/*.go"]
          deny:
            - pkg: github.com/statemill/statemill/internal/record
            - pkg: github.com/statemill/statemill/internal/api
        no-nats:
          files: ["${base-path}/internal/{record,api,client}/**", "!$test"]
          deny:
            - pkg: github.com/nats-io
            - pkg: github.com/statemill/statemill/internal/worker
            - pkg: github.com/statemill/statemill/internal/ledger
            - pkg: github.com/statemill/statemill/internal/catalog
            - pkg: github.com/statemill/statemill/internal/blobstore
            - pkg: github.com/statemill/statemill/internal/natsd
        providers:
          files: ["${base-path}/internal/**", "!${base-path}/internal/{cli,schemafetch}/**", "!$test"]
          deny:
            - { pkg: github.com/statemill/statemill/internal/schemafetch, desc: providers run only in the CLI }
        below-cli:
          files: ["${base-path}/internal/wiring/**"]
          deny:
            - { pkg: github.com/statemill/statemill/internal/cli$, desc: servers share only the flag parser with the CLI }
            - { pkg: github.com/statemill/statemill/internal/cli/quickstart, desc: servers keep the default garbage collector }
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
          files: ["$all", "!${base-path}/internal/platform/**"]
          deny:
            - { pkg: github.com/hashicorp/go-tfe, desc: only internal/platform imports go-tfe }
