package sandbox

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/sys"

	"github.com/tenon/tenon/host/internal/sandbox/meter"
)

const (
	// fuelSlice is how much fuel a guest gets at a time. Go cannot preempt
	// compiled code, so the host's collector may wait for a slice to end.
	fuelSlice = 50_000
	// hostCallFuel is the price of calling an import.
	hostCallFuel = 32
	// deepCallFuel is enough to have grown the native stack, which only goes
	// when the function's handle does.
	deepCallFuel = 100_000
)

// instance is one running copy of a program, used by one call at a time.
type instance struct {
	*program
	module        api.Module
	entry         api.Function
	memory        *memory
	fuel, tainted api.MutableGlobal
	globals       []api.MutableGlobal
	world         world

	call    *call
	crashed bool
}

// call is the state of one entry into the guest.
type call struct {
	initializing bool
	pending      []byte
	answer       func([]byte) ([]byte, error)
	result       []byte
	log          tail

	ctx      context.Context
	granted  int64 // fuel handed to the guest so far
	fuelUsed int64
	ran      time.Duration // guest time before resumed
	resumed  time.Time
	aborted  error
}

type instanceKey struct{}

// run calls a guest function. Runs that share a call share its limits.
func (in *instance) run(ctx context.Context, c *call, f api.Function, args ...uint64) error {
	in.call, c.ctx, c.granted = c, ctx, c.fuelUsed
	in.fuel.Set(0)
	in.resume()
	err := f.CallWithStack(context.WithValue(ctx, instanceKey{}, in), args)
	in.pause()
	c.fuelUsed = min(c.granted-int64(in.fuel.Get()), in.limits.Fuel)

	if c.aborted != nil {
		err = c.aborted
	} else if err != nil {
		reason, trace, _ := strings.Cut(strings.TrimPrefix(err.Error(), "wasm error: "), "\n")
		if reason != "stack overflow" {
			reason = "trapped: " + reason
		}
		err = in.crash(failf(ErrTrap, "%s", reason))
		c.log.write([]byte(trace))
	}
	var fault *failure
	in.call, in.crashed = nil, errors.As(err, &fault)
	if c.fuelUsed > deepCallFuel {
		in.entry = in.module.ExportedFunction(exportRun)
	}
	return err
}

func (in *instance) pause()  { in.call.ran += time.Since(in.call.resumed) }
func (in *instance) resume() { in.call.resumed = time.Now() }

// abort unwinds the guest from a host function, and has run return err.
func (in *instance) abort(err error) {
	in.call.aborted = err
	panic(sys.NewExitError(1)) // the one panic that the runtime does not format
}

// charge takes fuel, and hands out the next slice when this one is used up.
func (in *instance) charge(amount int64) {
	left := int64(in.fuel.Get()) - amount
	in.fuel.Set(uint64(left))
	if left >= 0 {
		return
	}
	used := in.call.granted - left
	if used > in.limits.Fuel {
		in.abort(failf(ErrFuel, "out of fuel (the limit is %d)", in.limits.Fuel))
	}
	in.checkTime()
	slice := min(fuelSlice, in.limits.Fuel-used)
	in.call.granted = used + slice
	in.fuel.Set(uint64(slice))
}

func (in *instance) checkTime() {
	c := in.call
	if err := c.ctx.Err(); err != nil {
		in.abort(err)
	}
	if c.ran+time.Since(c.resumed) > in.limits.Timeout {
		in.abort(failf(ErrTimeout, "timed out (the limit is %s)", in.limits.Timeout))
	}
}

// view returns guest memory for a host function to work on, and charges for it.
func (in *instance) view(ptr, size uint64) []byte {
	ptr = uint64(uint32(ptr))
	if ptr+size > uint64(len(in.memory.bytes)) {
		in.abort(failf(ErrTrap, "passed the host a pointer outside its memory"))
	}
	in.charge(1 + int64(size/meter.BytesPerFuel))
	return in.memory.bytes[ptr : ptr+size : ptr+size]
}

// spent reports whether the instance must not serve another call. One that
// the host stopped may: beyond the snapshot it had only its native stack.
func (in *instance) spent() bool { return in.crashed || in.tainted.Get() != 0 }

// restore returns the instance to the snapshot, and reports whether it could.
func (in *instance) restore() bool {
	for i, g := range in.globals {
		g.Set(in.snapshot.globals[i])
	}
	in.world = in.snapshot.world
	return in.memory.restore(in.module.Memory(), in.snapshot.size)
}

func (in *instance) close() {
	_ = in.module.Close(context.Background()) // it has no files to fail on
	in.memory.free()
}
