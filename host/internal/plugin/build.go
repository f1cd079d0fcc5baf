package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tenon/tenon/host/internal/schema"
	"github.com/tenon/tenon/sdk/abi"
)

// Build makes a plugin file from a folder of CUE and Go. The same sources and
// toolchain give the same bytes. Progress may be nil.
func Build(ctx context.Context, dir string, progress io.Writer) ([]byte, error) {
	// CUE comes first, since it fails in milliseconds.
	m, src, err := load(dir)
	if err != nil {
		return nil, err
	}
	if progress != nil {
		_, _ = fmt.Fprintf(progress, "compiling %s %s to WebAssembly\n", m.Name, m.Version)
	}
	wasm, err := compile(ctx, dir)
	if err != nil {
		return nil, err
	}
	return attach(wasm, m, src)
}

// Embed makes a plugin file from a folder's CUE and a module that is already
// compiled. It replaces any manifest and CUE that the module has.
func Embed(dir string, wasm []byte) ([]byte, error) {
	m, src, err := load(dir)
	if err != nil {
		return nil, err
	}
	return attach(wasm, m, src)
}

func load(dir string) (*Manifest, schema.Sources, error) {
	src, err := schema.Load(dir)
	if err != nil {
		return nil, nil, err
	}
	s, err := schema.Compile(src)
	if err != nil {
		return nil, nil, err
	}
	data, err := s.Manifest()
	if err != nil {
		return nil, nil, err
	}
	m := &Manifest{ABI: abi.Version}
	if err = json.Unmarshal(data, m); err == nil {
		err = m.check()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("plugin.cue: %w", err)
	}
	return m, src, nil
}

func compile(ctx context.Context, dir string) ([]byte, error) {
	tmp, err := os.MkdirTemp("", "tenon-build-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(tmp) }()
	out := filepath.Join(tmp, "plugin.wasm")

	// -s drops symbols, but not the table that a panic's stack is printed from.
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-buildmode=c-shared", "-ldflags=-s", "-o", out, ".")
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("go build: %w\n%s", err, bytes.TrimSpace(output))
	}
	return os.ReadFile(out)
}

func attach(wasm []byte, m *Manifest, src schema.Sources) ([]byte, error) {
	size, _, err := split(bytes.NewReader(wasm), int64(len(wasm)))
	if err != nil {
		return nil, err
	}
	sources, err := json.Marshal(src)
	if err != nil {
		return nil, err
	}
	manifest, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	file := appendSection(appendSection(bytes.Clone(wasm[:size]), cueSection, sources), manifestSection, manifest)
	if len(file) > MaxSize {
		return nil, fmt.Errorf("the plugin would be larger than %d MiB", MaxSize>>20)
	}
	return file, nil
}
