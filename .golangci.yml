version: "2"
run:
  build-tags: [interop, planted]
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, nolintlint, unconvert, wastedassign]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
