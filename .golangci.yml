version: "2"
run:
  build-tags: [interop, planted]
linters:
  default: standard
  enable: [errorlint, lll, misspell, nilerr, nolintlint, unconvert, wastedassign]
  settings:
    lll: {line-length: 120, tab-width: 4}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
