# build, demo and test need only Go and make. The targets that use the lab need
# Linux and root; see docs/lab.md.
GO ?= go
GOLANGCI_LINT ?= golangci-lint
# How many labs run side by side. They mostly wait.
LABS ?= 4
FUZZTIME ?= 10m

.PHONY: build install demo test lint docs lab e2e soak fixtures fuzz bench package clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/statedoctor ./cmd/statedoctor

PREFIX ?= /usr/local
install: build
	install -D -m 755 bin/statedoctor $(DESTDIR)$(PREFIX)/bin/statedoctor

demo: build
	bin/statedoctor demo

test:
	$(GO) test ./...

lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "not gofmt'ed: $$unformatted"; exit 1; }
	$(GO) build ./...
	$(GO) vet -tags e2e,soak ./...
	GOOS=darwin $(GO) build -o /dev/null ./cmd/statedoctor
	GOOS=windows $(GO) build -o /dev/null ./cmd/statedoctor
	$(GOLANGCI_LINT) run

docs:
	$(GO) test ./cmd/statedoctor -run TestGeneratedPagesAreCurrent -update

package:
	GO=$(GO) packaging/build.sh

lab:
	$(GO) run ./fixtures/internal/install

e2e: lab
	$(GO) test -tags e2e -count 1 -p 1 -parallel $(LABS) -timeout 28m ./internal/host ./fixtures/internal/lab ./fixtures/e2e

soak: lab
	$(GO) test -tags e2e,soak -v -count 1 -timeout 90m -run TestSoak ./fixtures/e2e

bench: lab
	$(GO) run ./fixtures/internal/bench

fixtures: lab
	$(GO) test -tags e2e -count 1 ./fixtures/internal/capture -update

fuzz:
	$(GO) test ./boltstate -run '^$$' -fuzz '^FuzzPages$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 0
	$(GO) test ./boltstate -run '^$$' -fuzz '^FuzzRecord$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 0

clean:
	rm -rf bin dist
