// Package sandbox runs plugins' WebAssembly within limits of fuel, memory and
// time. A module is metered at load, snapshotted after it initializes, and
// restored after every call, so no call can see another.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	maxModuleMiB  = 64
	maxMessageMiB = 32
	maxMemoryMiB  = 2048
	maxSlots      = 4
)

// Limits bound each call, and initialization. A zero field takes a default.
type Limits struct {
	Fuel      int64
	MemoryMiB int
	// Timeout counts the guest's own time, not waiting for answers or a turn.
	Timeout time.Duration
}

// Output is what a call produced. Fuel and Log are set when it fails, too.
type Output struct {
	Result []byte
	Fuel   int64
	// Log is the end of what the guest wrote to stdout and stderr.
	Log string
}

// Module is a loaded guest. It is safe for concurrent use.
type Module struct {
	program *program
	// slots holds a turn for each call that may run, with the instance ready
	// for it, or nil. A channel serves its receivers in order of arrival.
	slots   chan *instance
	closing chan struct{}

	mu     sync.Mutex
	calls  int
	closed bool
}

// Load validates, meters and compiles wasm, and runs its initialization under
// the limits. Compiled code is cached in cacheDir, unless that is empty.
func Load(ctx context.Context, wasm []byte, limits Limits, cacheDir string) (*Module, error) {
	return load(ctx, wasm, limits, cacheDir, newImage)
}

func load(ctx context.Context, wasm []byte, limits Limits, cacheDir string, capture imager) (*Module, error) {
	if limits.Fuel < 0 || limits.Timeout < 0 || limits.MemoryMiB < 0 || limits.MemoryMiB > maxMemoryMiB {
		return nil, fmt.Errorf("limits must be positive, and memory at most %d MiB", maxMemoryMiB)
	}
	p, err := newProgram(ctx, wasm, Limits{
		Fuel:      cmp.Or(limits.Fuel, 500_000_000),
		MemoryMiB: cmp.Or(limits.MemoryMiB, 128),
		Timeout:   cmp.Or(limits.Timeout, 10*time.Second),
	}, cacheDir, capture)
	if err != nil {
		return nil, err
	}
	m := &Module{
		program: p,
		slots:   make(chan *instance, min(max(1, runtime.GOMAXPROCS(0)-1), maxSlots)),
		closing: make(chan struct{}),
	}
	for range cap(m.slots) {
		m.slots <- nil
	}
	return m, nil
}

// Call runs the guest on a request. answer replies to the guest's queries and
// must not keep the query, which is guest memory. An error from answer stops
// the guest and is returned as it is.
func (m *Module) Call(ctx context.Context, request []byte, answer func(query []byte) ([]byte, error)) (Output, error) {
	if !m.enter() {
		return Output{}, ErrClosed
	}
	defer m.leave()
	if err := ctx.Err(); err != nil {
		return Output{}, err
	}
	var in *instance
	select {
	case in = <-m.slots:
	case <-ctx.Done():
		return Output{}, ctx.Err()
	}
	var rest time.Duration
	defer func() { go m.recycle(in, rest) }() // the caller need not wait for the restore

	if in == nil {
		var err error
		if in, err = m.program.instantiate(ctx); err != nil {
			return Output{}, err
		}
	}
	c := &call{pending: request, answer: answer}
	err := in.run(ctx, c, in.entry, uint64(len(request)))
	if err == nil && c.result == nil {
		err = failf(ErrTrap, "returned without a result")
	}
	out := Output{Fuel: c.fuelUsed, Log: c.log.String()}
	if err == nil {
		out.Result = c.result
	} else if errors.Is(err, ErrFuel) || errors.Is(err, ErrTimeout) {
		rest = c.ran
	}
	return out, err
}

// recycle gives a turn back. Resting first keeps a guest that always spins to
// half of the cores that it may use.
func (m *Module) recycle(in *instance, rest time.Duration) {
	if in != nil && (in.spent() || !in.restore()) {
		in.close()
		in = nil
	}
	if rest > 0 {
		select {
		case <-time.After(rest):
		case <-m.closing:
		}
	}
	m.slots <- in
}

// Close makes later calls fail with ErrClosed. It does not wait for calls in
// flight: they finish, and the last of them releases the module.
func (m *Module) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.closed = true
	close(m.closing)
	m.releaseIfDrained()
}

func (m *Module) enter() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.calls++
	}
	return !m.closed
}

func (m *Module) leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls--
	m.releaseIfDrained()
}

func (m *Module) releaseIfDrained() {
	if !m.closed || m.calls > 0 {
		return
	}
	for range cap(m.slots) {
		if in := <-m.slots; in != nil {
			in.close()
		}
	}
	m.program.close()
	m.program = nil
}
