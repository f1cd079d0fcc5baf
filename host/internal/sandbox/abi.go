package sandbox

import (
	"fmt"
	"slices"

	"github.com/tenon/tenon/host/internal/sandbox/meter"
)

const (
	abiModule  = "tenon"
	exportRun  = "tenon_run"
	exportInit = "_initialize"
)

// hostFunction is an import. It reads its arguments from the stack and leaves
// its result in stack[0].
type hostFunction struct {
	signature string
	call      func(in *instance, stack []uint64)
}

var abiFunctions = map[string]hostFunction{
	"take":   {"(i32)", (*instance).take},
	"ask":    {"(i32, i32) -> i32", (*instance).ask},
	"finish": {"(i32, i32)", (*instance).finish},
}

// Validate checks, without compiling, that wasm is a whole module that has the
// ABI's exports and imports nothing but the ABI and WASI.
func Validate(wasm []byte) error {
	_, err := parse(wasm)
	return err
}

func parse(wasm []byte) (*meter.Module, error) {
	if len(wasm) > maxModuleMiB<<20 {
		return nil, fmt.Errorf("the module is larger than the limit of %d MiB", maxModuleMiB)
	}
	m, err := meter.Parse(wasm)
	if err != nil {
		return nil, invalid(err)
	}
	for _, s := range m.Imports {
		f, ok := resolve(s)
		if !ok {
			return nil, fmt.Errorf("the module imports %q from %q, which the host does not provide", s.Name, s.Module)
		}
		if f.signature != s.Type {
			return nil, fmt.Errorf("the module imports %s.%s as %s, but it is %s", s.Module, s.Name, s.Type, f.signature)
		}
	}
	for _, want := range []meter.Symbol{
		{Name: exportRun, Type: "(i32)"}, {Name: "memory", Type: meter.Memory}, {Name: exportInit, Type: "()"},
	} {
		i := slices.IndexFunc(m.Exports, func(s meter.Symbol) bool { return s.Name == want.Name })
		switch {
		case i < 0 && want.Name != exportInit:
			return nil, fmt.Errorf("the module does not export %s", want.Name)
		case i >= 0 && m.Exports[i] != want:
			return nil, fmt.Errorf("the module's export %s must have the type %s", want.Name, want.Type)
		}
	}
	return m, nil
}

func invalid(err error) error { return fmt.Errorf("invalid WebAssembly module: %w", err) }

// resolve finds the function that a guest gets for an import.
func resolve(s meter.Symbol) (hostFunction, bool) {
	if s.Module == wasiModule {
		return resolveWASI(s)
	}
	f, ok := abiFunctions[s.Name]
	return f, ok && s.Module == abiModule
}

func (in *instance) take(stack []uint64) {
	c := in.serving("take")
	copy(in.view(stack[0], uint64(len(c.pending))), c.pending)
}

func (in *instance) ask(stack []uint64) {
	c := in.serving("ask")
	query := in.message("query", stack[0], stack[1])
	in.pause()
	answer, err := c.answer(query)
	in.resume()
	if err != nil {
		in.abort(err)
	}
	in.checkTime()
	c.pending, stack[0] = answer, uint64(len(answer))
}

func (in *instance) finish(stack []uint64) {
	c := in.serving("finish")
	if c.result != nil {
		in.abort(failf(ErrTrap, "called finish twice"))
	}
	c.result = append([]byte{}, in.message("result", stack[0], stack[1])...)
}

func (in *instance) serving(function string) *call {
	if in.call.initializing {
		in.abort(failf(ErrTrap, "called %s outside %s", function, exportRun))
	}
	return in.call
}

func (in *instance) message(what string, ptr, size uint64) []byte {
	if uint32(size) > maxMessageMiB<<20 {
		in.abort(failf(ErrTrap, "the %s is larger than the limit of %d MiB", what, maxMessageMiB))
	}
	return in.view(ptr, uint64(uint32(size)))
}
