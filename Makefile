# Needs Go, make and git. Everything else is built into bin/.

PLUGINS := $(patsubst plugins/%/plugin.cue,bin/plugins/%.wasm,$(wildcard plugins/*/plugin.cue))
PLUGIN_INPUTS := go.mod $(wildcard sdk/*.go sdk/*/*.go schemas/*/*.cue plugins/internal/*/*.go host/internal/schema/*.go host/internal/plugin/*.go)
KUBE_VERSION := k8s.io/component-base/version

PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
DIST_BUILD ?= CGO_ENABLED=0 go build -trimpath
STAMP = -ldflags "-s -w -X github.com/tenon/tenon/host/internal/cli.stampedVersion=$(VERSION)"

.PHONY: demo dev bin/demo bench
.PHONY: install dist chart-rbac test-chart
.PHONY: build test lint control-plane bin/tenon
.DELETE_ON_ERROR:
.SECONDEXPANSION:

build: bin/tenon $(PLUGINS) bin/bench/widget.wasm

bin/tenon:
	@test -e $@ || echo "building tenon (about 3 minutes with an empty Go cache)"
	@go build -buildvcs=false $(TENON_FLAGS) -o $@ ./host/cmd/tenon

bin/plugins/%.wasm: $$(wildcard plugins/$$*/*.go plugins/$$*/*.cue) $(PLUGIN_INPUTS) | bin/tenon
	@bin/tenon plugin build plugins/$* -o $@

bin/bench/%.wasm: $$(wildcard conformance/bench/$$*/*) $(PLUGIN_INPUTS) | bin/tenon
	@bin/tenon plugin build conformance/bench/$* -o $@

# Some shells leave the ~ of PREFIX=~/.local to make.
install: ROOT = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
install: TENON_FLAGS = $(STAMP)
install: build
	@mkdir -p "$(ROOT)/bin" "$(ROOT)/lib/tenon/plugins"
	@install -m 755 bin/tenon "$(ROOT)/bin"
	@install -m 644 $(PLUGINS) "$(ROOT)/lib/tenon/plugins"
	@echo "installed $(ROOT)/bin/tenon, and its plugins in $(ROOT)/lib/tenon/plugins"

dist: $(PLUGINS)
	@set -e; mkdir -p "$(DIST)"; rm -rf "$(DIST)"/tenon_*_*_* "$(DIST)/checksums.txt"; \
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=tenon_$(subst /,-,$(VERSION))_$${os}_$$arch; \
		echo "building $(DIST)/$$name.tar.gz"; \
		mkdir -p "$(DIST)/$$name/plugins"; \
		GOOS=$$os GOARCH=$$arch $(DIST_BUILD) -buildvcs=false $(STAMP) -o "$(DIST)/$$name/tenon" ./host/cmd/tenon; \
		cp $(PLUGINS) "$(DIST)/$$name/plugins"; \
		cp LICENSE $(wildcard README.md) "$(DIST)/$$name"; \
		COPYFILE_DISABLE=1 tar -czf "$(DIST)/$$name.tar.gz" -C "$(DIST)" $$name; \
		rm -r "$(DIST)/$$name"; \
	done; \
	cd "$(DIST)"; $$(command -v sha256sum || echo shasum -a 256) tenon_*.tar.gz > checksums.txt

chart-rbac: build
	@rm -rf deploy/chart/rbac && mkdir deploy/chart/rbac
	@set -e; for name in $(basename $(notdir $(PLUGINS))); do \
		bin/tenon plugin rbac bin/plugins/$$name.wasm > deploy/chart/rbac/$$name.yaml; \
	done

control-plane: bin/controlplane bin/crds

bin/controlplane: $(wildcard conformance/controlplane/*)
	@echo "building kube-apiserver and etcd (about 6 minutes with an empty Go cache)"
	@go -C conformance/controlplane build -buildvcs=false -o ../../$@ \
		-ldflags "-s -w -X $(KUBE_VERSION).gitVersion=v1.37.2 -X $(KUBE_VERSION).gitMajor=1 -X $(KUBE_VERSION).gitMinor=37" .

bin/crds: $(wildcard conformance/crdgen/*)
	@echo "generating Flux's and kcp's CRDs"
	@go -C conformance/crdgen generate && touch $@

bin/demo:
	@test -e $@ || echo "building the demo and its stand-ins"
	@go build -buildvcs=false -o $@ ./conformance/demo

demo: build control-plane bin/demo
	@bin/demo

dev: build control-plane bin/demo
	@bin/demo -dev

bench: build bin/controlplane bin/bench/probe.wasm
	@go build -buildvcs=false -o bin/bench/ ./conformance/bench ./conformance/bench/operator
	@bin/bench/bench $(BENCH)

test: build control-plane
	go test -timeout 30m ./...

lint:
	go vet ./...
	GOOS=wasip1 GOARCH=wasm go vet ./sdk/... ./plugins/...
	golangci-lint run
