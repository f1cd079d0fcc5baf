package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

var (
	secondIsNull = i32(1) + tableGet + refIsNull
	setSecond    = i32(1) + refFunc(fnHelper) + tableSet
	initMore     = i32(32) + i32(0) + i32(4) + "\xfc\x08\x01\x00"
)

// smallGuests give the same outcome on every call. It is the i32 returned, or
// a part of the error.
var smallGuests = map[string]struct {
	guest
	want string
	kind error
}{
	"global":   {guest: guest{init: increment, run: increment + returns(getGlobal(0))}, want: "2"},
	"memory":   {guest: guest{run: returns(i32(8)+load32) + i32(8) + i32(9) + store32}, want: "0"},
	"data":     {guest: guest{run: returns(i32(16)+load32) + i32(16) + i32(9) + store32}, want: "1635017060"},
	"start":    {guest: guest{start: true, helper: increment, run: returns(getGlobal(0))}, want: "1"},
	"indirect": {guest: guest{helper: increment, run: i32(0) + indirect + returns(getGlobal(0))}, want: "1"},
	"growth": {guest: guest{
		run: returns(i32(2)+memoryGrow+i32(70000)+load32+add) + i32(70000) + i32(9) + store32,
	}, want: "1"},
	"growth to the declared maximum": {guest: guest{memory: "\x01\x01\x02", run: returns(i32(1) + memoryGrow)}, want: "1"},
	"growth in init":                 {guest: guest{init: i32(3) + memoryGrow + drop, run: returns(memorySize)}, want: "4"},
	"table":                          {guest: guest{run: returns(secondIsNull) + setSecond}, want: "1"},
	"table set in init": {guest: guest{
		init: setSecond + increment, helper: increment, run: i32(1) + indirect + returns(getGlobal(0)+i32(16)+load32+add),
	}, want: "1635017062"},
	"table growth":         {guest: guest{run: returns(refNull + i32(5) + tableGrow)}, want: "2"},
	"table growth refused": {guest: guest{run: returns(refNull + i32(1<<18) + tableGrow)}, want: "-1"},
	"dropped data":         {guest: guest{passiveData: true, run: initMore + "\xfc\x09\x01" + returns(i32(32)+load32)}, want: "1701998445"},
	"vector": {guest: guest{ // i32x4.abs of a constant, lane 1
		run: returns("\xfd\x0c" + strings.Repeat("\xfd\xff\xff\xff", 4) + "\xfd\xa0\x01" + "\xfd\x1b\x01"),
	}, want: "3"},

	"loop": {guest{run: loop + br(0) + end}, "out of fuel", ErrFuel},
	"calls without a loop": {guest{ // 2^40 of them, 40 deep
		run: i32(40) + setGlobal(0) + invoke(fnHelper),
		helper: getGlobal(0) + ifThen + getGlobal(0) + i32(1) + sub + setGlobal(0) +
			invoke(fnHelper) + invoke(fnHelper) + increment + end,
	}, "out of fuel", ErrFuel},
	"recursion":       {guest{run: invoke(fnHelper), helper: invoke(fnHelper)}, "stack overflow", ErrTrap},
	"memory limit":    {guest{run: loop + i32(1) + memoryGrow + i32(1) + add + brIf(0) + end + unreachable}, "out of memory (the limit is 2 MiB)", ErrMemory},
	"out of bounds":   {guest{run: i32(70000) + load32 + drop}, "trapped: out of bounds memory access", ErrTrap},
	"bad pointer":     {guest{run: i32(-1) + i32(2) + invoke(fnFinish)}, "pointer outside its memory", ErrTrap},
	"finishing twice": {guest{run: returns(i32(1)) + returns(i32(2))}, "called finish twice", ErrTrap},
}

var smallLimits = Limits{Fuel: 10_000_000, MemoryMiB: 2, Timeout: time.Minute}

func TestSmallGuests(t *testing.T) {
	oneSlot(t)
	for name, c := range smallGuests {
		for how, capture := range imagers {
			t.Run(name+"/"+how, func(t *testing.T) {
				m := mustLoad(t, c.wasm(), smallLimits, capture)
				var fuel [2]int64
				for i := range fuel {
					out, err := m.Call(t.Context(), nil, nil)
					if fuel[i] = out.Fuel; !errors.Is(err, c.kind) {
						t.Fatalf("call %d: got %v, want %v", i, err, c.kind)
					} else if err != nil && !strings.Contains(err.Error(), c.want) {
						t.Errorf("call %d: got %v, want %s", i, err, c.want)
					} else if err == nil && fmt.Sprint(int32(le.Uint32(out.Result))) != c.want {
						t.Errorf("call %d: got %d, want %s", i, int32(le.Uint32(out.Result)), c.want)
					}
				}
				if fuel[0] != fuel[1] {
					t.Errorf("fuel differs between calls: %v", fuel)
				}
			})
		}
	}
}

func TestFuelPrices(t *testing.T) {
	fuel := func(code string) int64 {
		return mustCall(t, mustLoad(t, guest{run: code + returns(i32(0))}.wasm(), smallLimits, newImage), "").Fuel
	}
	base := fuel("")
	for name, c := range map[string]struct {
		code string
		want int64
	}{
		"call":      {invoke(fnHelper), 1},
		"loop":      {loop + increment + getGlobal(0) + i32(123_456) + sub + brIf(0) + end, 123_456},
		"fill":      {i32(0) + i32(0) + i32(64000) + memoryFill, 2000},
		"copy":      {i32(0) + i32(1) + i32(32000) + memoryCopy, 1000},
		"long code": {strings.Repeat(increment, 1300), 10},
		// A charge that a branch skips must not count for the code after it.
		"long code with skips": {strings.Repeat(strings.Repeat(increment, 100)+block+br(0)+strings.Repeat(increment, 200)+end, 20), 19},
	} {
		if got := fuel(c.code) - base; got != c.want {
			t.Errorf("%s: cost %d, want %d", name, got, c.want)
		}
	}
}

func TestTraceNamesFunctions(t *testing.T) {
	m := mustLoad(t, guest{run: invoke(fnHelper), helper: unreachable}.wasm(), smallLimits, newImage)
	out, _ := m.Call(t.Context(), nil, nil)
	if !strings.Contains(out.Log, ".helper()\n\t.run(i32)") {
		t.Errorf("the log does not name the functions:\n%s", out.Log)
	}
}

func TestRefusedModules(t *testing.T) {
	for _, c := range []struct {
		wasm     []byte
		want     string
		validate bool // Validate sees it too
	}{
		{[]byte("apiVersion: v1"), "no WebAssembly 1 header", true},
		{goGuest[:len(goGuest)/2], "truncated", true},
		{make([]byte, 65<<20), "limit of 64 MiB", true},
		{guest{runName: "main"}.wasm(), "does not export tenon_run", true},
		{guest{runName: "tenon:fuel"}.wasm(), "reserved", true},
		{guest{imports: sized("env") + sized("finish") + "\x00\x02"}.wasm(), `imports "finish" from "env"`, true},
		{guest{imports: sized("tenon:meter") + sized("refuel") + "\x00\x00"}.wasm(), "does not provide", true},
		{guest{imports: sized("tenon") + sized("ask") + "\x00\x02"}.wasm(), "but it is (i32, i32) -> i32", true},
		{guest{imports: sized("tenon") + sized("g") + "\x03\x7f\x00"}.wasm(), "not a function", true},
		{guest{memory: "\x03\x01\x01"}.wasm(), "shared", true},
		{guest{run: "\x42\x3f" + setGlobal(1)}.wasm(), "global 1 does not exist", false},
		{guest{run: invoke(4)}.wasm(), "function 4 does not exist", false},
		{guest{run: "\x12\x01"}.wasm(), "unsupported opcode 0x12", false},
		{guest{run: "\xfe\x03\x00"}.wasm(), "unsupported opcode 0xfe", false},
		{guest{run: add}.wasm(), "invalid WebAssembly module", false},
		{guest{table: "\x00" + uleb(1<<30)}.wasm(), "over the limit", false},
		{guest{memory: "\x00" + uleb(33)}.wasm(), "out of memory", false},
		{guest{init: loop + br(0) + end}.wasm(), "initialize: out of fuel", false},
		{guest{start: true, helper: loop + br(0) + end}.wasm(), "initialize: out of fuel", false},
		{guest{init: returns(i32(0))}.wasm(), "called finish outside tenon_run", false},
	} {
		if _, err := Load(t.Context(), c.wasm, smallLimits, ""); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Load: got %v, want %s", err, c.want)
		}
		if err := Validate(c.wasm); (err != nil) != c.validate {
			t.Errorf("Validate of the module with %q: got %v", c.want, err)
		}
	}
}

func TestCache(t *testing.T) {
	wasm := guest{run: returns(i32(7))}.wasm()
	works := func(dir string) {
		t.Helper()
		m, err := Load(t.Context(), wasm, smallLimits, dir)
		if err != nil {
			t.Fatal(err)
		}
		defer m.Close()
		if out := mustCall(t, m, ""); out.Result[0] != 7 {
			t.Errorf("got %v", out.Result)
		}
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	stale, foreign := filepath.Join(dir, entryPrefix+strings.Repeat("0", 64)), filepath.Join(dir, "other")
	for _, old := range []string{stale, foreign} {
		must(os.Mkdir(old, 0o700))
		must(os.Chtimes(old, time.Unix(1, 0), time.Unix(1, 0)))
	}
	works(dir)
	if _, err := os.Stat(stale); err == nil {
		t.Error("the stale entry remains")
	}
	must(os.Remove(foreign))

	parsed, err := parse(append(bytes.Clone(wasm), section(0, sized("manifest"))...))
	must(err)
	entry := openCacheEntry(dir, parsed)
	if !entry.warm || len(entry.files()) != 1 {
		t.Fatalf("no entry for the same code with another custom section: %+v", entry)
	}
	file := entry.files()[0]
	good, err := os.ReadFile(file)
	must(err)
	for at := 0; at < len(good); at += 7 {
		bad := bytes.Clone(good)
		bad[at] ^= 0xff
		must(os.WriteFile(file, bad, 0o600))
		works(dir)
		if now, _ := os.ReadFile(file); !bytes.Equal(now, good) {
			t.Fatalf("damage at byte %d was not repaired", at)
		}
		at += at / 4
	}
	works(file) // not a directory
}

func TestReloadsReleaseEverything(t *testing.T) {
	wasm := guest{run: returns(i32(7))}.wasm()
	// Without /proc, only the heap is checked.
	usage := func(cycles int) (heap, files, mappedMiB int) {
		for range cycles {
			m, err := Load(t.Context(), wasm, smallLimits, "")
			if err != nil {
				t.Fatal(err)
			}
			mustCall(t, m, "")
			m.Close()
		}
		runtime.GC()
		runtime.GC() // finalizers free machine code
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		open, _ := os.ReadDir("/proc/self/fd")
		statm, _ := os.ReadFile("/proc/self/statm")
		var pages int
		_, _ = fmt.Sscan(string(statm), &pages)
		maps, _ := os.ReadFile("/proc/self/maps")
		return int(stats.HeapAlloc), len(open) + bytes.Count(maps, []byte("tenon-snapshot")), pages * os.Getpagesize() >> 20
	}
	heap, files, mapped := usage(10)
	if h, f, m := usage(1000); h > heap+256<<10 || f > files || m > mapped+1000 {
		t.Errorf("heap %d -> %d, files %d -> %d, address space %d -> %d MiB", heap, h, files, f, mapped, m)
	}
}
