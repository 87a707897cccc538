version: "2"
run:
  build-tags: [e2e, soak]
  timeout: 10m
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nilerr, unconvert, usestdlibvars, wastedassign]
  settings:
    depguard:
      rules:
        # Each package that checks may import is under a rule too, so nothing that it
        # links is a client of Docker, Consul, Nomad or the kernel.
        pure:
          list-mode: strict
          files: ["**/checks/*.go", "**/internal/{node,step,gate,bundle,text,uuid,forecast}/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/hashicorp/go-version$
            - golang.org/x/text/
            - github.com/statedoctor/statedoctor/boltstate$
            - github.com/statedoctor/statedoctor/checks$
            - github.com/statedoctor/statedoctor/internal/bundle$
            - github.com/statedoctor/statedoctor/internal/fsutil$
            - github.com/statedoctor/statedoctor/internal/gate$
            - github.com/statedoctor/statedoctor/internal/node$
            - github.com/statedoctor/statedoctor/internal/step$
            - github.com/statedoctor/statedoctor/internal/text$
            - github.com/statedoctor/statedoctor/internal/uuid$
        files-only:
          list-mode: strict
          files: ["**/boltstate/**.go", "**/internal/fsutil/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/hashicorp/go-msgpack/
            - github.com/sourcegraph/conc
            - go.etcd.io/bbolt
            - golang.org/x/crypto/blake2b$
            - golang.org/x/sync/
            - golang.org/x/sys/
            - github.com/statedoctor/statedoctor/boltstate/
            - github.com/statedoctor/statedoctor/internal/fsutil$
            - github.com/statedoctor/statedoctor/internal/text$
            - github.com/statedoctor/statedoctor/internal/uuid$
        output:
          files: ["**/internal/{report,status,result,logs}/*.go", "!$test"]
          deny:
            - { pkg: github.com/statedoctor/statedoctor/internal/doctor, desc: output takes results }
            - { pkg: github.com/statedoctor/statedoctor/internal/heartbeat, desc: output takes results }
            - { pkg: github.com/statedoctor/statedoctor/internal/prestart, desc: output takes results }
            - { pkg: github.com/statedoctor/statedoctor/internal/poststart, desc: output takes results }
            - { pkg: github.com/statedoctor/statedoctor/internal/restart, desc: output takes results }
            - { pkg: github.com/statedoctor/statedoctor/repair, desc: output takes results }
        no-io:
          files: ["**/checks/*.go", "**/internal/{node,gate,forecast}/*.go", "!$test"]
          deny:
            - { pkg: os, desc: facts come from internal/gather }
            - { pkg: syscall, desc: facts come from internal/gather }
            - { pkg: net/http, desc: facts come from internal/gather }
            - { pkg: github.com/statedoctor/statedoctor/internal/fsutil, desc: facts come from internal/gather }
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
