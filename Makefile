# Needs Go, make and git. Everything else is built into bin/.

PLUGINS := $(patsubst plugins/%/plugin.cue,bin/plugins/%.wasm,$(wildcard plugins/*/plugin.cue))
PLUGIN_INPUTS := go.mod $(wildcard sdk/*.go sdk/*/*.go schemas/*/*.cue plugins/internal/*/*.go host/internal/schema/*.go host/internal/plugin/*.go)
KUBE_VERSION := k8s.io/component-base/version

.PHONY: build test lint control-plane bin/tenon
.DELETE_ON_ERROR:
.SECONDEXPANSION:

build: bin/tenon $(PLUGINS)

bin/tenon:
	@test -e $@ || echo "building tenon (about 3 minutes with an empty Go cache)"
	@go build -buildvcs=false -o $@ ./host/cmd/tenon

bin/plugins/%.wasm: $$(wildcard plugins/$$*/*.go plugins/$$*/*.cue) $(PLUGIN_INPUTS) | bin/tenon
	@bin/tenon plugin build plugins/$* -o $@

control-plane: bin/controlplane bin/crds

bin/controlplane: $(wildcard conformance/controlplane/*)
	@echo "building kube-apiserver and etcd (about 6 minutes with an empty Go cache)"
	@go -C conformance/controlplane build -buildvcs=false -o ../../$@ \
		-ldflags "-s -w -X $(KUBE_VERSION).gitVersion=v1.37.2 -X $(KUBE_VERSION).gitMajor=1 -X $(KUBE_VERSION).gitMinor=37" .

bin/crds: $(wildcard conformance/crdgen/*)
	@echo "generating Flux's and kcp's CRDs"
	@go -C conformance/crdgen generate && touch $@

test: build control-plane
	go test -timeout 30m ./...

lint:
	go vet ./...
	GOOS=wasip1 GOARCH=wasm go vet ./sdk/... ./plugins/...
	golangci-lint run
