//go:build unix

package sandbox

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
)

func benchRequest() string {
	var env []string
	for i := range 9 {
		env = append(env, fmt.Sprintf(`{"name":"SETTING_%d","value":"a value of some length"}`, i))
	}
	return `json {"apiVersion":"example.com/v1","kind":"App","metadata":{"name":"storefront","namespace":"production",` +
		`"labels":{"app":"storefront","team":"payments","tier":"web"},"annotations":{"example.com/owner":"payments@example.com"}},` +
		`"spec":{"image":"registry.example.com/storefront:1.2.3","replicas":3,"env":[` + strings.Join(env, ",") + `]}}`
}

// measure also reports the process's CPU time, which includes the restore and
// the collector and varies less on a busy machine.
func measure(b *testing.B, op func()) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	op()
	b.ReportAllocs()
	start := cpu()
	for b.Loop() {
		op()
	}
	b.ReportMetric(float64(cpu()-start)/float64(b.N), "cpu-ns/op")
}

// BenchmarkCall compares the sandbox with the two plain ways to run a guest.
func BenchmarkCall(b *testing.B) {
	ctx, request := b.Context(), []byte(benchRequest())
	must := func(_ any, err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	cache, err := wazero.NewCompilationCacheWithDir(sharedCache)
	must(nil, err)
	defer func() { _ = cache.Close(ctx) }()
	r := wazero.NewRuntimeWithConfig(ctx, runtimeConfig().WithCompilationCache(cache))
	defer func() { _ = r.Close(ctx) }()
	var result []byte
	must(wasi_snapshot_preview1.Instantiate(ctx, r))
	must(r.NewHostModuleBuilder(abiModule).
		NewFunctionBuilder().WithFunc(func(_ context.Context, m api.Module, ptr uint32) { m.Memory().Write(ptr, request) }).Export("take").
		NewFunctionBuilder().WithFunc(func(uint32, uint32) uint32 { return 0 }).Export("ask").
		NewFunctionBuilder().WithFunc(func(_ context.Context, m api.Module, ptr, size uint32) {
		view, _ := m.Memory().Read(ptr, size)
		result = append([]byte{}, view...)
	}).Export("finish").Instantiate(ctx))
	code, err := r.CompileModule(ctx, goGuest)
	must(nil, err)
	instantiate := func() api.Module {
		m, err := r.InstantiateModule(ctx, code, wazero.NewModuleConfig().WithName("").WithStartFunctions(exportInit))
		must(nil, err)
		return m
	}

	b.Run("bare-reused", func(b *testing.B) {
		run := instantiate().ExportedFunction(exportRun)
		measure(b, func() { must(run.Call(ctx, uint64(len(request)))) })
	})
	b.Run("metered-restored", func(b *testing.B) {
		m := mustLoad(b, goGuest, testLimits, newImage)
		var out Output
		measure(b, func() { out = mustCall(b, m, string(request)) })
		b.ReportMetric(float64(out.Fuel), "fuel/op")
		b.ReportMetric(float64(len(request)), "B-in")
		b.ReportMetric(float64(len(out.Result)), "B-out")
		if result != nil && string(out.Result) != string(result) {
			b.Errorf("got %s, the bare guest gives %s", out.Result, result)
		}
	})
	b.Run("new-instance", func(b *testing.B) {
		measure(b, func() {
			m := instantiate()
			must(m.ExportedFunction(exportRun).Call(ctx, uint64(len(request))))
			must(nil, m.Close(ctx))
		})
	})
}

func BenchmarkWarmLoad(b *testing.B) {
	measure(b, func() {
		m, err := Load(b.Context(), goGuest, testLimits, sharedCache)
		if err != nil {
			b.Fatal(err)
		}
		m.Close()
	})
}
