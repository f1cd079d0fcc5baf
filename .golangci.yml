version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
