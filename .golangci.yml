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
    # Imports run one way: cmd, then cli and wiring, the stages, infrastructure, and pkg.
    depguard:
      rules:
        cmd:
          files: ["${base-path}/cmd/**"]
          list-mode: strict
          allow:
            - os$
            - github.com/statemill/statemill/internal/cli$
            - github.com/statemill/statemill/internal/wiring$
        below-cli:
          files: ["${base-path}/internal/**", "!${base-path}/internal/cli/**"]
          deny:
            - { pkg: github.com/statemill/statemill/internal/cli$, desc: only cmd imports the CLI }
            - { pkg: github.com/statemill/statemill/e2e, desc: the product does not import its tests }
        below-wiring:
          files: ["${base-path}/internal/**", "!${base-path}/internal/cli/**", "!${base-path}/internal/wiring/**", "!$test"]
          deny:
            - { pkg: github.com/statemill/statemill/internal/wiring$, desc: only cmd and the CLI import wiring }
            - { pkg: github.com/statemill/statemill/internal/ingest$, desc: only wiring and the CLI import a stage }
            - { pkg: github.com/statemill/statemill/internal/render$, desc: only wiring and the CLI import a stage }
            - { pkg: github.com/statemill/statemill/internal/publish$, desc: only wiring and the CLI import a stage }
            - { pkg: github.com/statemill/statemill/internal/backfill$, desc: only wiring and the CLI import a stage }
        providers:
          files: ["${base-path}/internal/**", "!${base-path}/internal/cli/**", "!${base-path}/internal/schemafetch/provider/**", "!${base-path}/internal/schemafetch/**", "!$test"]
          deny:
            - { pkg: github.com/statemill/statemill/internal/schemafetch/provider, desc: providers run only in the CLI }
            - { pkg: github.com/statemill/statemill/internal/schemafetch, desc: providers run only in the CLI }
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
