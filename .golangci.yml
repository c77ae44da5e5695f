version: "2"

run:
  timeout: 10m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Printing to a terminal, a table or a buffer: the error surfaces at Flush, or nobody can be told.
      # Close is not exempt, because that is where a file reports lost writes. Write `_ =` to drop an error.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocritic:
      disabled-checks:
        - ifElseChain
        - singleCaseSwitch # An actor's Receive is a type switch, however few its cases.
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
        - name: waitgroup-by-value
  exclusions:
    generated: strict
    rules:
      # A deferred Close only tidies up; where its error matters, it is called in line and checked.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
