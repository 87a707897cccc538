# build, demo and test need only Go and make. The targets that use the lab need
# Linux and root; see docs/lab.md.
GO ?= go
GOLANGCI_LINT ?= golangci-lint
# How many labs run side by side. They mostly wait.
LABS ?= 6
FUZZTIME ?= 10m

.PHONY: build install demo test race lint docs lab e2e vm zoo soak invariants in-time long-outage long-wait playbook forecast-score forecasts fixtures sweep fuzz bench package clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/statedoctor ./cmd/statedoctor

PREFIX ?= /usr/local
install: build
	install -D -m 755 bin/statedoctor $(DESTDIR)$(PREFIX)/bin/statedoctor

demo: build
	bin/statedoctor demo

test:
	$(GO) test ./...

# The race detector needs a C compiler. It is ten times as slow, so -short leaves out the sweeps over damaged files.
race:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 $(GO) test -race -short -vet=off -timeout 20m ./...

# The linter's cache holds absolute paths, so another checkout's entries give false findings.
lint: export GOLANGCI_LINT_CACHE = $(shell $(GO) env GOCACHE)-lint$(CURDIR)
lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "not gofmt'ed: $$unformatted"; exit 1; }
	$(GO) build ./...
	$(GO) vet -tags e2e,soak ./...
	GOOS=darwin $(GO) build -o /dev/null ./cmd/statedoctor
	GOOS=windows $(GO) build -o /dev/null ./cmd/statedoctor
	$(GOLANGCI_LINT) run
	cd fixtures/internal/lab/csiplugin && $(GOLANGCI_LINT) run

docs:
	$(GO) test ./cmd/statedoctor -run TestGeneratedPagesAreCurrent -update

package:
	GO=$(GO) packaging/build.sh

lab:
	$(GO) run ./fixtures/internal/install

e2e: lab
	$(GO) test -tags e2e -count 1 -p 1 -parallel $(LABS) -timeout 33m ./internal/host/... ./repair ./fixtures/internal/lab/... ./fixtures/e2e

vm:
	$(GO) run ./fixtures/internal/install -vm
	$(GO) test -tags e2e,soak -v -count 1 -parallel 1 -timeout 2h -run '^TestVirtualMachines$$' ./fixtures/e2e

zoo: lab
	$(GO) test -tags e2e,soak -v -count 1 -parallel 1 -timeout 90m -run '^TestZooMatrix$$' ./fixtures/e2e

soak: lab
	$(GO) test -tags e2e -v -count 1 -parallel 6 -timeout 4h -run '^TestSoak$$' ./fixtures/e2e -soak.rounds 1-200 -soak.labs 3

invariants: lab
	$(GO) test -tags e2e,soak -v -count 1 -parallel 2 -timeout 3h -run '^Test(RunningSweep|NoFalseAlarms|Invariant)' ./fixtures/e2e

in-time: lab
	$(GO) test -tags e2e,soak -v -count 1 -parallel 3 -timeout 30m -run '^TestFixesComeInTime$$' ./fixtures/e2e

long-wait: lab
	$(GO) test -tags e2e,soak -v -count 1 -parallel 4 -timeout 30m -run '^TestLongWait' ./fixtures/e2e

long-outage: lab
	$(GO) test -tags e2e,soak -v -count 1 -timeout 30m -run '^TestTemplatesOutlastALongOutage$$' ./fixtures/e2e

playbook: lab
	$(GO) test -tags e2e,soak -v -count 1 -parallel 3 -timeout 60m -run '^TestPlaybook' ./fixtures/e2e

# On a quiet machine: a whole zoo must boot before its node is marked down. CELLS picks subtests, such as 1.7.7 or 1.11.3/hooks-on.
CELLS ?= 1.11.3
forecast-score: lab
	$(GO) test -tags e2e,soak -v -count 1 -parallel 2 -timeout 90m -run '^TestForecastScore$$/$(CELLS)' ./fixtures/e2e

forecasts: lab
	$(GO) test -tags e2e,soak -v -count 1 -parallel 2 -timeout 60m -run '^TestForecast' -skip '^TestForecastScore$$' ./fixtures/e2e

bench: lab
	$(GO) run ./fixtures/internal/bench
	$(GO) test -run '^$$' -bench Merge5000 -benchtime 3x ./cmd/statedoctor
	$(GO) test -run '^$$' -bench OversizedInput -benchtime 1x ./cmd/statedoctor
	$(GO) test -tags e2e -run '^$$' -bench 'Prestart|BootRequests|RunningScan' -benchtime 1x -timeout 1h ./fixtures/e2e
	$(GO) test -tags e2e -run '^$$' -bench RemoveRules -benchtime 1x ./internal/host/firewall

fixtures: lab
	$(GO) test -tags e2e -count 1 ./fixtures/internal/capture -update

sweep:
	$(GO) test ./boltstate -count 1 -v -run '^TestSweep$$'
	$(GO) test ./cmd/statedoctor -count 1 -v -timeout 60m -run '^TestDamageSweep$$' -sweep

fuzz:
	$(GO) test ./boltstate -run '^$$' -fuzz '^FuzzPages$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 0
	$(GO) test ./boltstate -run '^$$' -fuzz '^FuzzRecord$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 0

clean:
	rm -rf bin dist
