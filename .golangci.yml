version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # These are the import rules of docs/architecture.md.
    depguard:
      rules:
        gateway:
          list-mode: lax
          files: ["${base-path}/gateway/**.go", "!$test"]
          allow:
            - github.com/sluicemq/sluice/engine/dialect
            - github.com/sluicemq/sluice/engine/link$
            - github.com/sluicemq/sluice/engine/message
            - github.com/sluicemq/sluice/engine/packed
            - github.com/sluicemq/sluice/engine/selector
          deny:
            - {pkg: github.com/sluicemq/sluice/engine, desc: "the gateway knows the engine only by its contracts"}
        engine:
          list-mode: lax
          files: ["${base-path}/engine/**.go", "!$test"]
          deny:
            - {pkg: github.com/sluicemq/sluice/gateway, desc: "the engine speaks no client protocol"}
        collector:
          list-mode: lax
          files: ["${base-path}/collector/**.go", "!$test"]
          allow:
            - github.com/sluicemq/sluice/engine/message
            - github.com/sluicemq/sluice/engine/packed
            - github.com/sluicemq/sluice/gateway/stomp/frame
          deny:
            - {pkg: github.com/sluicemq/sluice/engine, desc: "the collector is an ordinary client"}
            - {pkg: github.com/sluicemq/sluice/gateway, desc: "the collector is an ordinary client"}
        pure:
          list-mode: lax
          files: ["${base-path}/engine/internal/dispatch/*.go", "${base-path}/engine/internal/placement/*.go", "${base-path}/engine/internal/rebalance/*.go", "${base-path}/gateway/route/*.go", "!$test"]
          deny:
            - {pkg: net, desc: "this package does no I/O"}
            - {pkg: os, desc: "this package does no I/O"}
            - {pkg: syscall, desc: "this package does no I/O"}
    gocritic:
      # These keep a change of state out of the header of an if or a switch, as far as a built-in check can.
      enabled-checks: [initClause, sloppyReassign]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
