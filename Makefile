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
.PHONY: install dist chart-rbac
.PHONY: conformance bin/report test-chart test-race test-upgrade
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

# Go's ./... leaves out testdata, and the files that only a guest compiles.
lint: GUESTS = ./sdk/... $(sort $(dir $(wildcard ./plugins/*/*.cue))) $(shell find ./host ./conformance -path '*/testdata/*' -name main.go -exec dirname {} +)
lint:
	go vet ./...
	GOOS=wasip1 GOARCH=wasm go vet $(GUESTS)
	golangci-lint run
	GOOS=wasip1 GOARCH=wasm golangci-lint run $(GUESTS)
	cd conformance/controlplane && go vet ./... && golangci-lint run
	cd conformance/crdgen && go vet ./... && golangci-lint run

# Set on the command line only: a variable of the environment chooses no cluster.
CLUSTER :=
PLUGIN :=
SAMPLE :=
CONFIG :=
RETAINS :=
JUNIT := bin/conformance.xml
SUITES := host scheduler openmcp k0rdent provider bootstrap contract limits

bin/report:
	@go build -buildvcs=false -o $@ ./conformance/report

conformance: $(if $(PLUGIN),bin/tenon,build) $(if $(and $(PLUGIN),$(CLUSTER)),,control-plane) bin/report
	@bin/report -cluster="$(CLUSTER)" -plugin="$(PLUGIN)" -sample="$(SAMPLE)" -config="$(CONFIG)" -retains="$(RETAINS)" \
		-junit="$(JUNIT)" $(addprefix ./conformance/,$(SUITES))

# Each package under conformance/, with the plugins that its chart gets.
CHART_CASES ?= scheduler:scheduler openmcp:scheduler,deployable,accessrequest,controlplane k0rdent:providerinterface \
	provider:managedprovider,provider bootstrap:bootstrap,managedprovider,provider

# A package's own test plugins get their roles as anyone's plugin would.
test-chart: build control-plane
	@set -e; dir=$$(mktemp -d); trap 'rm -rf "$$dir"' EXIT; failed=0; \
	for case in $(CHART_CASES); do \
		package=conformance/$${case%:*}; \
		helm template tenon deploy/chart --namespace tenon-system --set "plugins={$${case#*:}}" > "$$dir/chart.yaml"; \
		for source in $$(find $$package -name plugin.cue -exec dirname {} +); do \
			bin/tenon plugin build $$source -o "$$dir/plugin.wasm" > /dev/null; \
			bin/tenon plugin rbac "$$dir/plugin.wasm" --service-account tenon-system/tenon >> "$$dir/chart.yaml"; \
		done; \
		TENON_TEST_HOST_MANIFEST="$$dir/chart.yaml" go test -count=1 -timeout 30m ./$$package || failed=1; \
	done; exit $$failed

# Tests kill their hosts, so a race shows in the detector's files and not in an exit code.
test-race: build control-plane
	go test -race -timeout 30m ./host/...
	go build -race -buildvcs=false -o bin/tenon-race ./host/cmd/tenon
	@dir=$$(mktemp -d); trap 'rm -rf "$$dir"' EXIT; \
	GORACE="log_path=$$dir/race" TENON_TEST_HOST_BINARY="$(CURDIR)/bin/tenon-race" go test -count=1 -timeout 30m ./conformance/host; code=$$?; \
	if cat "$$dir"/race.* 2> /dev/null; then echo "FAIL: the host has a data race" >&2; code=1; fi; exit $$code

# The first release, whose plugins and stored objects every later one must take.
RELEASE := 5c5415e

bin/release/bin/tenon:
	@rm -rf bin/release && mkdir -p bin/release
	git archive -o bin/release/source.tar $(RELEASE)
	tar -xf bin/release/source.tar -C bin/release
	$(MAKE) -C bin/release build

# That release's scheduler does not offer an orphaned Cluster for adoption.
test-upgrade: build control-plane bin/release/bin/tenon
	TENON_TEST_PLUGINS="$(CURDIR)/bin/release/bin/plugins" go test -count=1 -timeout 30m ./conformance/scheduler -skip OrphanedClusterCanBeAdoptedAgain
	TENON_TEST_RELEASE="$(CURDIR)/bin/release" go test -count=1 -timeout 30m ./conformance/upgrade
