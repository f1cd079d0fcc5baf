package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/tenon/tenon/host/internal/sandbox/meter"
)

const pageSize = 64 << 10

// program is a compiled guest and the state that its instances start from.
type program struct {
	*compiled
	limits      Limits
	globalNames []string
	image       image

	// snapshot is nil if initialization taints an instance. Then image is
	// blank, and each call gets a new instance, initialized from data.
	snapshot *snapshot
	data     []meter.Segment
}

// snapshot, with the program's image, is an instance's state once initialized.
type snapshot struct {
	size    int
	globals []uint64
	world   world
}

func newProgram(ctx context.Context, wasm []byte, limits Limits, cacheDir string, capture imager) (*program, error) {
	original, err := parse(wasm)
	if err != nil {
		return nil, err
	}
	if int64(original.MemoryPages)*pageSize > int64(limits.MemoryMiB)<<20 {
		return nil, fmt.Errorf("initialize: %w", outOfMemory(limits))
	}
	metered, err := original.Rewrite()
	if err != nil {
		return nil, invalid(err)
	}
	p := &program{limits: limits, globalNames: metered.Globals, image: capture(nil), data: metered.Data}
	if p.compiled, err = compile(ctx, original, metered.Wasm, cacheDir); err != nil {
		return nil, err
	}
	if err = p.link(ctx, original.Imports); err == nil {
		err = p.takeSnapshot(ctx, capture)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// link provides the functions that the guest imports.
func (p *program) link(ctx context.Context, imports []meter.Symbol) error {
	builders := map[string]wazero.HostModuleBuilder{}
	for i, def := range p.code.ImportedFunctions() {
		// The one import that metering adds comes last.
		price, f := int64(0), hostFunction{call: func(*instance, []uint64) {}}
		if i < len(imports) {
			price = hostCallFuel
			f, _ = resolve(imports[i])
		}
		module, name, _ := def.Import()
		if builders[module] == nil {
			builders[module] = p.runtime.NewHostModuleBuilder(module)
		}
		builders[module].NewFunctionBuilder().WithGoFunction(api.GoFunc(func(ctx context.Context, stack []uint64) {
			in := ctx.Value(instanceKey{}).(*instance)
			in.charge(price)
			f.call(in, stack)
		}), def.ParamTypes(), def.ResultTypes()).Export(name)
	}
	for name, builder := range builders {
		if _, err := builder.Instantiate(ctx); err != nil {
			return fmt.Errorf("link %s: %w", name, err)
		}
	}
	return nil
}

func (p *program) takeSnapshot(ctx context.Context, capture imager) error {
	in, err := p.instantiate(ctx)
	if err != nil {
		return err
	}
	defer in.close()
	if in.spent() {
		for i := range p.data {
			p.data[i].Bytes = bytes.Clone(p.data[i].Bytes)
		}
		return nil
	}
	p.snapshot = &snapshot{size: len(in.memory.bytes), world: in.world}
	for _, g := range in.globals {
		p.snapshot.globals = append(p.snapshot.globals, g.Get())
	}
	p.image, p.data = capture(in.memory.bytes), nil
	return nil
}

// instantiate returns an instance that is ready for a call.
func (p *program) instantiate(ctx context.Context) (*instance, error) {
	backing, err := p.image.open(p.limits.MemoryMiB << 20)
	if err != nil {
		return nil, fmt.Errorf("reserve memory: %w", err)
	}
	in := &instance{program: p, memory: &memory{backing: backing, limit: p.limits.MemoryMiB << 20}}
	in.module, err = p.runtime.InstantiateModule(experimental.WithMemoryAllocator(ctx, in.memory), p.code,
		wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil {
		backing.free()
		return nil, fmt.Errorf("instantiate: %w", err)
	}
	global := func(name string) api.MutableGlobal { return in.module.ExportedGlobal(name).(api.MutableGlobal) }
	in.entry, in.fuel, in.tainted = in.module.ExportedFunction(exportRun), global(meter.Fuel), global(meter.Tainted)
	for _, name := range p.globalNames {
		in.globals = append(in.globals, global(name))
	}
	if p.snapshot == nil {
		err = in.initialize(ctx)
	} else if !in.restore() {
		err = errors.New("cannot restore the guest's memory")
	}
	if err != nil {
		in.close()
		return nil, fmt.Errorf("initialize: %w", err)
	}
	return in, nil
}

func (in *instance) initialize(ctx context.Context) error {
	for _, s := range in.data {
		copy(in.memory.bytes[s.Offset:], s.Bytes)
	}
	c := &call{initializing: true}
	for _, name := range []string{meter.Start, exportInit} {
		if f := in.module.ExportedFunction(name); f != nil {
			if err := in.run(ctx, c, f); err != nil {
				return err
			}
		}
	}
	in.memory.refused = false
	return nil
}

func (p *program) close() {
	p.compiled.close()
	p.image.close()
}
