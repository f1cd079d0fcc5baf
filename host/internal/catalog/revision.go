// Package catalog turns plugin files into plugins that the engine can run.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/sandbox"
	"github.com/tenon/tenon/host/internal/schema"
)

// Revision is one plugin file. Its CUE and its code are compiled on first use,
// so a plugin without work costs little.
type Revision struct {
	plugin.Manifest
	Digest string

	schema   func() (*schema.Schema, error)
	cacheDir string
	// rest, if set, reads the code and the Digest, once.
	rest func() error

	mu     sync.Mutex
	wasm   []byte
	module *sandbox.Module
	failed error
}

// Open parses a plugin file, and keeps data. Compiled code is cached in cacheDir, unless that is empty.
func Open(data []byte, cacheDir string) (*Revision, error) {
	file, err := plugin.Parse(data)
	if err != nil {
		return nil, err
	}
	return revisionOf(file, cacheDir), nil
}

func revisionOf(file *plugin.File, cacheDir string) *Revision {
	sources := file.Sources
	return &Revision{
		Manifest: file.Manifest, Digest: file.Digest, cacheDir: cacheDir, wasm: file.Wasm,
		schema: sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(sources) }),
	}
}

// ReadFile returns the bytes of a plugin file, unless it is past the limit.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > plugin.MaxSize {
		return nil, fmt.Errorf("%s: the file is larger than %d MiB", path, plugin.MaxSize>>20)
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// OpenFile is Open for a file.
func OpenFile(path, cacheDir string) (*Revision, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	r, err := Open(data, cacheDir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// peekFile is OpenFile for a plugin that may never run. Reading and hashing its
// code costs more than a short run does, so that waits for Configure or Load.
func peekFile(path, cacheDir string) (*Revision, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	file, err := plugin.Peek(f, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	r := revisionOf(file, cacheDir)
	r.rest = sync.OnceValue(func() error {
		whole, err := OpenFile(path, cacheDir)
		if err != nil {
			return err
		}
		if now, err := os.Stat(path); err != nil || !os.SameFile(info, now) || !now.ModTime().Equal(info.ModTime()) {
			return fmt.Errorf("%s changed while it was in use: try again", path)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.Digest, r.wasm = whole.Digest, whole.wasm
		return nil
	})
	return r, nil
}

func (r *Revision) complete() error {
	if r.rest == nil {
		return nil
	}
	return r.rest()
}

// Configure returns the plugin with a configuration, which may be nil. It fails
// if the plugin's CUE does; what is wrong with the configuration is in ConfigError.
func (r *Revision) Configure(configuration []byte) (*engine.Plugin, error) {
	if err := r.complete(); err != nil {
		return nil, err
	}
	s, err := r.schema()
	if err != nil {
		return nil, fmt.Errorf("the CUE of plugin %q: %w", r.Name, err)
	}
	p := &engine.Plugin{Manifest: r.Manifest, Digest: r.Digest, Schema: s, Guest: r}
	p.Config, p.ConfigError = s.Config(configuration)
	return p, nil
}

// Load compiles the code now, and reports whether it can run.
func (r *Revision) Load(ctx context.Context) error {
	_, err := r.load(ctx)
	return err
}

func (r *Revision) load(ctx context.Context) (*sandbox.Module, error) {
	if err := r.complete(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.module != nil || r.failed != nil {
		return r.module, r.failed
	}
	limits := sandbox.Limits{Fuel: r.Limits.Fuel, MemoryMiB: r.Limits.MemoryMiB, Timeout: time.Duration(r.Limits.Seconds) * time.Second}
	module, err := sandbox.Load(ctx, r.wasm, limits, r.cacheDir)
	if err != nil && (ctx.Err() != nil || errors.Is(err, sandbox.ErrTimeout)) {
		return nil, err // no fault of the file: try again
	}
	r.module, r.failed, r.wasm = module, err, nil
	return module, err
}

// Call makes a Revision an engine.Guest.
func (r *Revision) Call(ctx context.Context, request []byte, answer func([]byte) ([]byte, error)) (sandbox.Output, error) {
	module, err := r.load(ctx)
	if err != nil {
		return sandbox.Output{}, err
	}
	return module.Call(ctx, request, answer)
}

// Close releases the code once the calls in flight have ended.
func (r *Revision) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.module != nil {
		r.module.Close()
	}
	r.module, r.failed, r.wasm = nil, sandbox.ErrClosed, nil
}
