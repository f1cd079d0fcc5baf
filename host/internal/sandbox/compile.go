package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/tenon/tenon/host/internal/sandbox/meter"
)

// compiled is machine code in a runtime of its own, so closing leaves nothing.
type compiled struct {
	runtime wazero.Runtime
	cache   wazero.CompilationCache
	code    wazero.CompiledModule
}

func runtimeConfig() wazero.RuntimeConfig {
	return wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2).WithDebugInfoEnabled(false)
}

func compile(ctx context.Context, original *meter.Module, metered []byte, cacheDir string) (*compiled, error) {
	entry := openCacheEntry(cacheDir, original)
	if !entry.warm { // else the same module has passed before
		if err := typeCheck(original); err != nil {
			return nil, invalid(err)
		}
		if len(metered) > 1<<20 {
			defer debug.FreeOSMemory() // compiling leaves many times the module's size
		}
	}
	if entry.dir != "" {
		if c, err := compileIn(ctx, metered, entry.dir); err == nil {
			entry.seal()
			return c, nil
		}
	}
	return compileIn(ctx, metered, "")
}

// typeCheck validates the module as its author wrote it. The runtime has no
// call for that alone, but validates before its workers notice a cancellation.
func typeCheck(original *meter.Module) error {
	ctx, cancel := context.WithCancel(experimental.WithCompilationWorkers(context.Background(), 2))
	cancel()
	c, err := compileIn(ctx, slices.Concat(slices.Collect(original.Stripped())...), "")
	if err == nil {
		c.close()
	} else if !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func compileIn(ctx context.Context, wasm []byte, cacheDir string) (_ *compiled, err error) {
	c, config := &compiled{}, runtimeConfig()
	if cacheDir != "" {
		if c.cache, err = wazero.NewCompilationCacheWithDir(cacheDir); err != nil {
			return nil, err
		}
		config = config.WithCompilationCache(c.cache)
	}
	c.runtime = wazero.NewRuntimeWithConfig(ctx, config)
	defer func() {
		if r := recover(); r != nil { // a malformed module must not stop the host
			err = fmt.Errorf("compile: %v", r)
		}
		if err != nil {
			c.close()
		}
	}()
	// On this goroutine: parallel workers hold all their output until the end,
	// and a panic in one could not be recovered.
	c.code, err = c.runtime.CompileModule(ctx, wasm)
	return c, err
}

func (c *compiled) close() {
	ctx := context.Background()
	_ = c.runtime.Close(ctx)
	if c.cache != nil {
		_ = c.cache.Close(ctx)
	}
}
