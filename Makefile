# Every target needs only Go and a C compiler, except vet, lint, compat, bench and those for interop: see docs/testing.md.

export GOFLAGS := $(shell go env GOFLAGS) -trimpath
export CGO_ENABLED := 1

GOLANGCI_LINT ?= golangci-lint
MYPY ?= mypy
RUFF ?= ruff
ESLINT = .ci/eslint/node_modules/.bin/eslint
# The commit of the release that `make compat` compares with.
RELEASE = 96295e9
NEWEST_TRINO = 483
ARCHIVE = sastrugi-$(shell go env GOOS)-$(shell go env GOARCH)

# The tests sync every file that they write, which is quickest in memory.
TEST_TMP := $(shell [ -w /dev/shm ] && ! grep -qs ' /dev/shm .*noexec' /proc/mounts && \
	[ "$$(df -Pk /dev/shm | awk 'NR == 2 { print $$4 }')" -gt 4000000 ] && echo TMPDIR=/dev/shm)

.PHONY: build demo test vet lint lint-go lint-js lint-py compat interop interop-long bench dist clean

build:
	go build -ldflags=-w -o bin/sastrugi ./cmd/sastrugi

demo: build
	bin/sastrugi demo $(DEMO_FLAGS)

test:
	$(TEST_TMP) go test -vet=off -timeout 20m ./...

vet:
	go vet -tags interop,bench ./...
	$(MYPY) --strict --ignore-missing-imports --cache-dir=/dev/null --scripts-are-modules \
		$(shell find . -name node_modules -prune -o -name '*.py' -print)

lint: lint-go lint-js lint-py

# Its cache holds findings under the paths of the checkout that made them, where another checkout's exclusions do not apply.
lint-go:
	GOLANGCI_LINT_CACHE="$${XDG_CACHE_HOME:-$$HOME/.cache}/sastrugi/lint/$$(pwd | cksum | tr ' ' -)" $(GOLANGCI_LINT) run

lint-js: $(ESLINT)
	$(ESLINT) --config .ci/eslint/eslint.config.js --max-warnings 0 .

# A lock file would name the registry, so package.json pins the versions instead.
$(ESLINT): .ci/eslint/package.json
	npm install --prefix .ci/eslint --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

lint-py:
	$(RUFF) check --no-cache .

# ADDED=1 also lists what is new since the release.
compat:
	go run ./internal/testing/compat -release $(RELEASE) $(if $(ADDED),-added)

# RUN picks tests by name: make interop RUN=Loop
interop: build
	SASTRUGI_BIN=$(CURDIR)/bin/sastrugi go test -vet=off -tags interop -count=1 -timeout 60m -v ./interop $(if $(RUN),-run '$(RUN)')

# What CI has no time for: the same tests on the newest Trino, with the default limit on stalls.
interop-long:
	SASTRUGI_TRINO=$(NEWEST_TRINO) SASTRUGI_TIMED_STALLS=1 $(MAKE) interop

bench: build
	SASTRUGI_BIN=$(CURDIR)/bin/sastrugi go test -vet=off -tags bench -count=1 -timeout 6h -v ./bench $(if $(RUN),-run '$(RUN)')

dist: build
	rm -rf dist && mkdir -p dist/$(ARCHIVE)
	cp -R bin/sastrugi LICENSE README.md docs deploy dist/$(ARCHIVE)
	tar -C dist -czf dist/$(ARCHIVE).tar.gz $(ARCHIVE)
	rm -r dist/$(ARCHIVE)

clean:
	rm -rf bin dist
