package plugin_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenon/tenon/host/internal/plugin"
)

// module is a header and an empty type section. This package never runs one.
const module = "\x00asm\x01\x00\x00\x00\x01\x01\x00"

func embed(t *testing.T, wasm []byte) []byte {
	t.Helper()
	dir := t.TempDir()
	const source = `name: "test", version: "1", description: "Clears \u001b[2J screens."
parents: [{apiVersion: "v1", kind: "ConfigMap", status: "none"}]
grants: [{verbs: ["read"], group: "*.example.com", kinds: ["Tree*"], targets: ["kcp"]}]`
	if err := os.WriteFile(filepath.Join(dir, "plugin.cue"), []byte(source), 0o644); err != nil {
		t.Fatal(err)
	}
	data, err := plugin.Embed(dir, wasm)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func parse(t *testing.T, data []byte) *plugin.File {
	t.Helper()
	file, err := plugin.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// section is a custom section, as docs/abi.md has it.
func section(name, content string) string {
	sized := func(s string) string { return string(binary.AppendUvarint(nil, uint64(len(s)))) + s }
	return "\x00" + sized(sized(name)+content)
}

func TestFileHoldsModuleManifestAndCUE(t *testing.T) {
	data := embed(t, []byte(module))
	file := parse(t, data)
	if string(file.Wasm) != module || file.Sources["plugin.cue"] == "" {
		t.Errorf("got the module %q and the sources %q", file.Wasm, file.Sources)
	}
	if m := file.Manifest; m.Parents[0].Finalizer != "tenon.dev/test" || m.Limits.MemoryMiB != 128 {
		t.Errorf("the defaults are missing from %+v", m)
	}
	if !bytes.Equal(embed(t, data), data) {
		t.Error("embedding again changed the file")
	}
}

func TestFileCutOffAnywhereIsRefused(t *testing.T) {
	data := embed(t, []byte(module))
	for size := range data {
		if _, err := plugin.Parse(data[:size]); err == nil || size >= 8 && !strings.Contains(err.Error(), "incomplete") {
			t.Fatalf("the first %d of %d bytes give %v", size, len(data), err)
		}
	}
}

func TestOversizedFileIsRefused(t *testing.T) {
	data := slices.Grow([]byte(module), plugin.MaxSize)[:plugin.MaxSize+1]
	if _, err := plugin.Parse(data); err == nil || !strings.Contains(err.Error(), "larger than 64 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestManifestOfAnotherToolIsChecked(t *testing.T) {
	const manifest = `{"name": "test", "version": "1", "abi": 1, "limits": {"fuel": 1, "memoryMiB": 1, "seconds": 1},
		"parents": [{"apiVersion": "v1", "kind": "ConfigMap", "finalizer": "", "status": "none"}]}`
	cue := section("tenon.cue", `{"plugin.cue": ""}`)
	edited := func(from, to string) string {
		return module + cue + section("tenon.manifest", strings.Replace(manifest, from, to, 1))
	}
	sound := edited("", "")
	parse(t, []byte(sound))
	for want, file := range map[string]string{
		"ABI version 2, and this host has version 1": edited(`"abi": 1`, `"abi": 2, "novel": 1`),
		`unknown field "novel"`:                      edited(`"abi": 1`, `"abi": 1, "novel": 1`),
		`name: "../x" is not a name`:                 edited(`"test"`, `"../x"`),
		`name: "connections" is the host's key`:      edited(`"test"`, `"connections"`),
		"limits.memoryMiB: 4096 is not between":      edited(`"memoryMiB": 1`, `"memoryMiB": 4096`),
		`parents[0].status: "mine" is not one of`:    edited(`"none"`, `"mine"`),
		`parents[0].finalizer: "bare" is not`:        edited(`"finalizer": ""`, `"finalizer": "bare"`),
		`grants[0].verbs: "get" is not one of`:       edited(`"abi": 1`, `"abi": 1, "grants": [{"verbs": ["get"], "kinds": ["*"], "targets": ["host"]}]`),
		"crds[0]: is not an apiextensions.k8s.io/v1": edited(`"abi": 1`, `"abi": 1, "crds": [{"object": {"kind": "ClusterRole"}}]`),
		"more than one tenon.cue section":            sound + cue,
		"more than 1000 sections":                    module + strings.Repeat(section("", ""), 1000),
		"must be the last sections":                  sound + section("name", ""),
		"tenon.cue: no plugin.cue":                   module + section("tenon.cue", "{}") + section("tenon.manifest", manifest),
		"tenon.cue: the CUE is larger than 1 MiB":    module + section("tenon.cue", `{"plugin.cue": "`+strings.Repeat(" ", 1<<20)+`"}`) + section("tenon.manifest", manifest),
		"was not made by `tenon plugin build`":       module,
	} {
		if _, err := plugin.Parse([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestGrantCoversOnlyWhatItNames(t *testing.T) {
	m := parse(t, embed(t, []byte(module))).Manifest
	if !m.Allows(plugin.Read, "a.example.com", "TreeHouse", "host", "kcp") {
		t.Error("the patterns do not match")
	}
	for other, allowed := range map[string]bool{
		"verb":   m.Allows(plugin.Write, "a.example.com", "Tree", "kcp"),
		"group":  m.Allows(plugin.Read, "example.com", "Tree", "kcp"),
		"kind":   m.Allows(plugin.Read, "a.example.com", "OakTree", "kcp"),
		"target": m.Allows(plugin.Read, "a.example.com", "Tree", "parent", "host"),
	} {
		if allowed {
			t.Errorf("another %s is allowed", other)
		}
	}
}

func TestDescriptionCannotSteerTheTerminal(t *testing.T) {
	var out strings.Builder
	if err := plugin.Describe(&out, parse(t, embed(t, []byte(module)))); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out.String(), "Clears  [2J screens.") {
		t.Errorf("got %q", out.String())
	}
}
