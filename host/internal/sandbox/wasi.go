package sandbox

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/tenon/tenon/host/internal/sandbox/meter"
)

// The runtime's own WASI is not used: its descriptor table would carry state
// from call to call, and its functions do work that no fuel pays for.

const (
	wasiModule = "wasi_snapshot_preview1"
	argv0      = "plugin\x00" // Kubernetes libraries read it at init

	errnoBadDescriptor = 8
	errnoInvalid       = 28

	clockStep = 1000 // nanoseconds that pass with each reading
)

var le = binary.LittleEndian

// world is all the state that a guest can observe through WASI.
type world struct {
	clock  uint64
	random rand.PCG
}

var wasiFunctions = map[string]hostFunction{
	"args_sizes_get": wasi("i32, i32", func(in *instance, a []uint64) uint64 {
		le.PutUint32(in.view(a[0], 4), 1)
		le.PutUint32(in.view(a[1], 4), uint32(len(argv0)))
		return 0
	}),
	"args_get": wasi("i32, i32", func(in *instance, a []uint64) uint64 {
		le.PutUint32(in.view(a[0], 4), uint32(a[1]))
		copy(in.view(a[1], uint64(len(argv0))), argv0)
		return 0
	}),
	"environ_sizes_get": wasi("i32, i32", func(in *instance, a []uint64) uint64 {
		clear(in.view(a[0], 4))
		clear(in.view(a[1], 4))
		return 0
	}),
	"clock_res_get": wasi("i32, i32", func(in *instance, a []uint64) uint64 {
		le.PutUint64(in.view(a[1], 8), clockStep)
		return 0
	}),
	"clock_time_get": wasi("i32, i64, i32", func(in *instance, a []uint64) uint64 {
		in.world.clock += clockStep
		le.PutUint64(in.view(a[2], 8), in.world.clock)
		return 0
	}),
	"random_get": wasi("i32, i32", func(in *instance, a []uint64) uint64 {
		var word [8]byte
		for b := in.view(a[0], uint64(uint32(a[1]))); len(b) > 0; b = b[copy(b, word[:]):] {
			le.PutUint64(word[:], in.world.random.Uint64())
		}
		return 0
	}),
	"environ_get": wasi("i32, i32", errno(0)),
	"sched_yield": wasi("", errno(0)),
	"fd_write":    wasi("i32, i32, i32, i32", (*instance).write),
	"poll_oneoff": wasi("i32, i32, i32, i32", (*instance).poll),
	"proc_raise":  wasi("i32", errno(errnoInvalid)),
	"proc_exit": {"(i32)", func(in *instance, a []uint64) {
		in.abort(in.crash(failf(ErrTrap, "exited with code %d", uint32(a[0]))))
	}},
}

func wasi(params string, f func(*instance, []uint64) uint64) hostFunction {
	return hostFunction{"(" + params + ") -> i32", func(in *instance, stack []uint64) { stack[0] = f(in, stack) }}
}

func errno(code uint64) func(*instance, []uint64) uint64 {
	return func(*instance, []uint64) uint64 { return code }
}

// resolveWASI gives every function on files and sockets the same answer.
func resolveWASI(s meter.Symbol) (hostFunction, bool) {
	if f, ok := wasiFunctions[s.Name]; ok {
		return f, true
	}
	family, _, _ := strings.Cut(s.Name, "_")
	params, _, _ := strings.Cut(s.Type[1:], ")")
	return wasi(params, errno(errnoBadDescriptor)), family == "fd" || family == "path" || family == "sock"
}

func (in *instance) write(a []uint64) uint64 {
	if fd := uint32(a[0]); fd != 1 && fd != 2 {
		return errnoBadDescriptor
	}
	var written uint32
	for vectors := in.view(a[1], 8*uint64(uint32(a[2]))); len(vectors) > 0; vectors = vectors[8:] {
		b := in.view(uint64(le.Uint32(vectors)), uint64(le.Uint32(vectors[4:])))
		in.call.log.write(b)
		written += uint32(len(b))
	}
	le.PutUint32(in.view(a[3], 4), written)
	return 0
}

// poll never waits: it moves the clock to the earliest timeout and reports it.
func (in *instance) poll(a []uint64) uint64 {
	const subscriptionSize, eventSize, clockTag, absolute = 48, 32, 0, 1
	var first []byte
	wait := uint64(math.MaxUint64)
	for s := in.view(a[0], subscriptionSize*uint64(uint32(a[2]))); len(s) > 0; s = s[subscriptionSize:] {
		if s[8] != clockTag {
			return errnoBadDescriptor
		}
		timeout := le.Uint64(s[24:])
		if s[40]&absolute != 0 {
			timeout -= min(timeout, in.world.clock)
		}
		if timeout <= wait {
			first, wait = s, timeout
		}
	}
	if first == nil {
		return errnoInvalid
	}
	in.world.clock += wait
	userData, event := le.Uint64(first), in.view(a[1], eventSize)
	clear(event)
	le.PutUint64(event, userData)
	le.PutUint32(in.view(a[3], 4), 1)
	return 0
}
