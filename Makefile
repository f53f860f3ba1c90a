# Everything but `build` needs Linux and one of micromamba, mamba or conda: see testenv/doc.go.

export CGO_ENABLED := 0

GOLANGCI_LINT_VERSION := 2.12.2
ELASTICSEARCH_VERSIONS ?= 8.19.0 9.1.0
PEERS ?= flusso,pgsync,debezium

# PKG and FLAGS narrow a run: make test PKG=./sink FLAGS='-run Backoff -v'
PKG ?= ./...
FLAGS ?=

.PHONY: build dist image test test-oldest lint demo bench bench-elasticsearch bench-peers bench-huge
.PHONY: soak soak-e2e soak-faults soak-elasticsearch

build:
	go build -trimpath -o bin/waldex ./cmd/waldex

dist:
	packaging/dist.sh

image:
	go run ./packaging/image $(FLAGS)

# Tests mostly wait for servers, so three packages at once suit two cores. Go's test cache cannot see a change in
# the waldex binary or in a server, hence -count=1.
test:
	go run ./testenv/with go test -count=1 -p 3 -timeout 18m $(PKG) $(FLAGS)

test-oldest:
	WALDEX_TEST_POSTGRES_VERSION=14 WALDEX_TEST_OPENSEARCH_VERSION=2.19.1 WALDEX_TEST_ELASTICSEARCH_VERSION=8.19.0 $(MAKE) test

# The linter's cache holds absolute paths, and reports false findings to a second checkout that shares it.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache
lint:
	@files=$$(gofmt -l .) && test -z "$$files" || { echo "run gofmt -w on:" $$files; exit 1; }
	go vet -tags soak ./...
	bin=$$(go run ./testenv/install golangci-lint $(GOLANGCI_LINT_VERSION)) && "$$bin/golangci-lint" run ./...

demo:
	go run ./testenv/demo $(if $(filter-out 0,$(KEEP)),-keep)

bench:
	go run ./testenv/bench $(FLAGS)
	$(if $(FLAGS),,$(MAKE) bench-elasticsearch)

bench-elasticsearch:
	WALDEX_TEST_ENGINE=elasticsearch go run ./testenv/bench -only load,rebuild,burst,latency,p95 $(FLAGS)

bench-peers:
	go run ./testenv/bench -peers $(PEERS) $(FLAGS)

# Ten million products. It needs root, 50 GB of disk and about 70 minutes.
bench-huge:
	go run ./testenv/bench -only huge $(FLAGS)

# The parts share nothing, so -j runs them side by side. Give each two cores, or the random faults time out.
soak: soak-e2e soak-elasticsearch soak-faults test-oldest

SOAK := go test -tags soak -count=1 -v -p 1 -timeout 6h

soak-e2e:
	go run ./testenv/with $(SOAK) ./testenv/e2e/... $(FLAGS)
	go run ./examples/semantic

soak-faults:
	$(SOAK) ./testenv/soak ./internal/simulation $(FLAGS)

soak-elasticsearch: $(ELASTICSEARCH_VERSIONS:%=soak-elasticsearch-%)

# The whole suite, less the slow packages that have no search server or always write to OpenSearch. -short strikes fewer
# faults, and shrinks the tests whose size means nothing to the engine.
soak-elasticsearch-%:
	WALDEX_TEST_ENGINE=elasticsearch WALDEX_TEST_ELASTICSEARCH_VERSION=$* go run ./testenv/with $(SOAK) -short \
		$$(go list -tags soak $(PKG) | grep -Ev '/(simulation|preview|e2e/released|e2e/install|e2e/kubernetes)$$') $(FLAGS)
