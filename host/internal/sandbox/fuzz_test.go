package sandbox

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
)

var fuzzLimits = Limits{Fuel: 200_000, MemoryMiB: 2, Timeout: time.Minute}

// FuzzModule feeds arbitrary bytes to Load. What loads must stop on fuel alone.
func FuzzModule(f *testing.F) {
	for _, c := range smallGuests {
		f.Add(c.wasm())
	}
	f.Fuzz(func(t *testing.T, wasm []byte) {
		m, err := Load(t.Context(), wasm, fuzzLimits, "")
		if err != nil {
			return
		}
		defer m.Close()
		first, firstErr := m.Call(t.Context(), []byte("x"), shout)
		again, againErr := m.Call(t.Context(), []byte("x"), shout)
		if errors.Is(firstErr, ErrTimeout) || first.Fuel > fuzzLimits.Fuel {
			t.Errorf("fuel did not stop it: %v after %d", firstErr, first.Fuel)
		}
		if (firstErr == nil) != (againErr == nil) || first.Fuel != again.Fuel || !bytes.Equal(first.Result, again.Result) {
			t.Errorf("calls differ: %+v, %v; then %+v, %v", first, firstErr, again, againErr)
		}
	})
}

// FuzzMeteredAsOriginal generates well-typed code, which mutated bytes seldom
// are, and compares the sandbox with the untouched module on an interpreter.
func FuzzMeteredAsOriginal(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 200 {
		choices := make([]byte, 200)
		_, _ = random.Read(choices)
		f.Add(choices)
	}
	f.Fuzz(func(t *testing.T, choices []byte) {
		g := generator(choices)
		wasm := guest{
			helper: g.statement(0), init: increment,
			run: block + g.statements(1) + end + i32(0) + getGlobal(0) + store32 + i32(0) + i32(512) + invoke(fnFinish),
		}.wasm()
		out, err := mustLoad(t, wasm, fuzzLimits, newImage).Call(t.Context(), nil, nil)
		if errors.Is(err, ErrFuel) || errors.Is(err, ErrMemory) {
			return // it stopped; the original might not
		}
		want, wantErr := runOriginal(t, wasm)
		if wantErr != nil && strings.Contains(wantErr.Error(), "stack overflow") {
			return // the interpreter's stack is the smaller
		}
		if (err == nil) != (wantErr == nil) || err != nil && !strings.Contains(wantErr.Error(), strings.TrimPrefix(err.Error(), "trapped: ")) {
			t.Fatalf("got %v, the original gives %v", err, wantErr)
		}
		if err == nil && !bytes.Equal(out.Result, want) {
			t.Errorf("got %x, the original gives %x", out.Result, want)
		}
	})
}

func runOriginal(t *testing.T, wasm []byte) ([]byte, error) {
	ctx := t.Context()
	r := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().
		WithMemoryLimitPages(uint32(fuzzLimits.MemoryMiB<<20/pageSize)))
	defer func() { _ = r.Close(ctx) }()
	if _, err := r.NewHostModuleBuilder(abiModule).NewFunctionBuilder().
		WithFunc(func(context.Context, uint32, uint32) {}).Export("finish").Instantiate(ctx); err != nil {
		t.Fatal(err)
	}
	m, err := r.InstantiateWithConfig(ctx, wasm, wazero.NewModuleConfig().WithStartFunctions(exportInit))
	if err != nil {
		t.Fatal(err)
	}
	_, err = m.ExportedFunction(exportRun).Call(ctx, 0)
	result, _ := m.Memory().Read(0, 512)
	return bytes.Clone(result), err
}

// generator spends a byte on each choice, and chooses 0 when it has none left.
type generator []byte

func (g *generator) choose(n int) int {
	if len(*g) == 0 {
		return 0
	}
	c := int((*g)[0]) % n
	*g = (*g)[1:]
	return c
}

func (g *generator) small() string { return g.value() + i32(255) + and }

func (g *generator) value() string {
	switch g.choose(8) {
	case 1, 2:
		return getGlobal(0)
	case 3:
		return g.small() + load32
	case 4:
		return g.value() + g.value() + uleb(0x6a+g.choose(15)) // i32.add to i32.rotr
	case 5:
		return memorySize
	case 6:
		return g.value() + "\x04\x7f" + g.value() + orElse + g.value() + end
	}
	return i32(g.choose(256))
}

func (g *generator) statements(labels int) string {
	var code string
	for range 1 + g.choose(6) {
		code += g.statement(labels)
	}
	return code
}

func (g *generator) statement(labels int) string {
	label := func() int { return g.choose(max(1, labels)) }
	switch g.choose(16) {
	case 1, 2:
		return g.small() + g.value() + store32
	case 3:
		return g.value() + setGlobal(0)
	case 4:
		return block + g.statements(labels+1) + end
	case 5:
		return loop + g.statements(labels+1) + increment + getGlobal(0) + i32(7) + and + brIf(0) + end
	case 6:
		return g.value() + ifThen + g.statements(labels+1) + orElse + g.statements(labels+1) + end
	case 7:
		return g.value() + brIf(label())
	case 8:
		return g.value() + "\x0e" + vec(uleb(label()), uleb(label())) + uleb(label())
	case 9:
		return g.small() + g.value() + g.small() + memoryFill
	case 10:
		return g.small() + g.small() + g.value() + memoryCopy
	case 11:
		return invoke(fnHelper)
	case 12:
		return i32(g.choose(2)) + indirect
	case 13:
		return i32(g.choose(3)) + memoryGrow + setGlobal(0)
	case 14:
		return setSecond
	case 15:
		return strings.Repeat(increment, g.choose(200))
	}
	return increment
}
