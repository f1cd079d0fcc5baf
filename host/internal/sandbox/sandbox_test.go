package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	goGuest     []byte
	sharedCache string // kept between runs, since compiling takes seconds
	testLimits  = Limits{Fuel: 100_000_000, MemoryMiB: 32, Timeout: time.Minute}
	imagers     = map[string]imager{"native": newImage, "copying": newCopiedImage}
)

func TestMain(m *testing.M) {
	if err := buildGuest(); err != nil {
		fmt.Fprintln(os.Stderr, "build the test guest:", err)
		os.Exit(1)
	}
	m.Run()
}

func buildGuest() error {
	dir, err := os.MkdirTemp("", "guest")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if root, err := os.UserCacheDir(); err == nil {
		sharedCache = filepath.Join(root, "tenon", "sandbox-test")
	}
	path := filepath.Join(dir, "guest.wasm")
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-buildmode=c-shared", "-o", path, "./testdata/guest")
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm"), os.Stderr
	if err := cmd.Run(); err != nil {
		return err
	}
	goGuest, err = os.ReadFile(path)
	return err
}

func mustLoad(t testing.TB, wasm []byte, limits Limits, capture imager) *Module {
	t.Helper()
	cache := sharedCache
	if len(wasm) < 1<<20 {
		cache = ""
	}
	m, err := load(t.Context(), wasm, limits, cache, capture)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m
}

// oneSlot makes every call of the modules that a test loads meet one instance.
func oneSlot(t testing.TB) {
	before := runtime.GOMAXPROCS(2)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

// idle waits for the instance of a module with one slot to be restored.
func idle(m *Module) *instance {
	in := <-m.slots
	m.slots <- in
	return in
}

func shout(query []byte) ([]byte, error) { return []byte(strings.ToUpper(string(query))), nil }

func mustCall(t testing.TB, m *Module, request string) Output {
	t.Helper()
	out, err := m.Call(t.Context(), []byte(request), shout)
	if err != nil {
		t.Fatalf("%.20s: %v\n%s", request, err, out.Log)
	}
	return out
}

func TestGoGuest(t *testing.T) {
	oneSlot(t)
	cases := []struct {
		request, want string
		kind          error
		log           string
	}{
		{request: "echo hello", want: "hello"},
		{request: "echo", want: ""},
		{request: "ask hello", want: "HELLO"},
		{request: "world", want: "[plugin] [] true 1970 1h0m0s"},
		{request: "allocate 12", want: "12 1"},
		{"loop", "out of fuel (the limit is 100000000)", ErrFuel, ""},
		{"recurse", "stack overflow (the memory limit is 32 MiB)", ErrTrap, "main.recurse"},
		{"allocate 99", "out of memory (the limit is 32 MiB)", ErrMemory, "out of memory"},
		{"panic 0", "panic: boom", ErrTrap, "main.run"},
		{"panic 99999", "panic: boom", ErrTrap, "bytes dropped]"},
		{"pointer", "panic: (*int) 0x?", ErrTrap, ""},
		{"nil 3", "panic: runtime error: index out of range [3] with length 0", ErrTrap, ""},
		{"exit 3", "exited with code 3", ErrTrap, ""},
		{"huge", "the result is larger than the limit of 32 MiB", ErrTrap, ""},
		{"nothing", "returned without a result", ErrTrap, ""},
	}
	for name, capture := range imagers {
		m := mustLoad(t, goGuest, testLimits, capture)
		clean := mustCall(t, m, "state")
		for _, c := range cases {
			t.Run(name+"/"+c.request, func(t *testing.T) {
				out, err := m.Call(t.Context(), []byte(c.request), shout)
				got := string(out.Result)
				if err != nil {
					got = err.Error()
				}
				if got != c.want || !errors.Is(err, c.kind) || !strings.Contains(out.Log, c.log) {
					t.Errorf("got %q, want %q (%v) and %q in the log:\n%.3000s", got, c.want, c.kind, c.log, out.Log)
				}
				if out.Fuel <= 0 || out.Fuel > testLimits.Fuel || len(out.Log) > maxLog+100 {
					t.Errorf("fuel %d, log of %d bytes", out.Fuel, len(out.Log))
				}
				if next := mustCall(t, m, "state"); string(next.Result) != string(clean.Result) || next.Fuel != clean.Fuel {
					t.Errorf("the next call saw %s for %d fuel, want %s for %d", next.Result, next.Fuel, clean.Result, clean.Fuel)
				}
			})
		}
	}
}

func TestGrowthAndAbortsKeepTheInstance(t *testing.T) {
	oneSlot(t)
	for name, capture := range imagers {
		m := mustLoad(t, goGuest, testLimits, capture)
		first := mustCall(t, m, "allocate 12")
		in := idle(m)
		slow := errors.New("slow read")
		_, err := m.Call(t.Context(), []byte("ask x"), func([]byte) ([]byte, error) { return nil, slow })
		if !errors.Is(err, slow) {
			t.Errorf("%s: got %v, want the answer's error", name, err)
		}
		if again := mustCall(t, m, "allocate 12"); string(again.Result) != "12 1" || again.Fuel != first.Fuel {
			t.Errorf("%s: got %s for %d fuel, want 12 1 for %d", name, again.Result, again.Fuel, first.Fuel)
		}
		if in == nil || idle(m) != in {
			t.Errorf("%s: the instance was replaced", name)
		}
	}
}

func TestTime(t *testing.T) {
	oneSlot(t)
	m := mustLoad(t, goGuest, Limits{Fuel: 1 << 60}, newImage)
	const limit = 200 * time.Millisecond
	m.program.limits.Timeout = limit // after initialization, which a busy machine slows

	if _, err := m.Call(t.Context(), []byte("ask x"), func(q []byte) ([]byte, error) {
		<-time.After(limit + limit/4)
		return q, nil
	}); err != nil {
		t.Errorf("time spent answering counted: %v", err)
	}

	start := time.Now()
	_, err := m.Call(t.Context(), []byte("loop"), nil)
	if !errors.Is(err, ErrTimeout) || err.Error() != "timed out (the limit is 200ms)" {
		t.Errorf("got %v, want a timeout", err)
	}
	if idle(m); time.Since(start) < 2*limit {
		t.Errorf("the slot was free after %s, so it did not rest", time.Since(start))
	}

	m.program.limits.Timeout = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := m.Call(ctx, []byte("loop"), nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestConcurrentCalls(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	m := mustLoad(t, goGuest, testLimits, newImage)
	inside, proceed := make(chan struct{}, 40), make(chan struct{})
	var wg sync.WaitGroup
	for i := range cap(inside) {
		wg.Go(func() {
			out, err := m.Call(t.Context(), fmt.Append(nil, "ask ", i), func(q []byte) ([]byte, error) {
				inside <- struct{}{}
				<-proceed
				return q, nil
			})
			if err != nil || string(out.Result) != fmt.Sprint(i) {
				t.Errorf("call %d: got %s, %v", i, out.Result, err)
			}
		})
	}
	for range maxSlots {
		<-inside
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := m.Call(ctx, []byte("echo"), nil); !errors.Is(err, context.DeadlineExceeded) || len(inside) > 0 {
		t.Errorf("more than %d calls ran at once: %v", maxSlots, err)
	}
	close(proceed)
	wg.Wait()
}

func TestCloseDrains(t *testing.T) {
	m := mustLoad(t, goGuest, testLimits, newImage)
	out, err := m.Call(t.Context(), []byte("ask x"), func(q []byte) ([]byte, error) {
		m.Close()
		if _, err := m.Call(t.Context(), nil, nil); !errors.Is(err, ErrClosed) {
			t.Errorf("got %v, want ErrClosed", err)
		}
		return shout(q)
	})
	if err != nil || string(out.Result) != "X" || m.program != nil {
		t.Errorf("got %q, %v; released: %t", out.Result, err, m.program == nil)
	}
}
