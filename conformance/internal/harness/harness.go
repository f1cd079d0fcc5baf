// Package harness is what conformance tests are written on. Its methods fail
// the test instead of returning errors, and it cleans up what they start.
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
//	func TestGreeting(t *testing.T) {
//		c := harness.Shared(t)
//		host := c.StartHost(harness.HostOptions{Plugins: []string{harness.BuildPlugin(t, "testdata/greeter")}})
//		ns := c.Namespace()
//		greeting := c.Apply(`{apiVersion: example.com/v1, kind: Greeting, metadata: {name: a, namespace: %s}}`, ns)
//		c.WaitCondition(greeting, "Ready", "True")
//		c.WaitField(kube.ConfigMap.Named(ns, "a"), "data.text", "hello")
//		host.NoWrites(host.Restart)
//	}
package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// Timeout bounds each wait. It is long because only a failing test spends it.
// TENON_TEST_TIMEOUT, such as 20s, overrides it.
var Timeout = 2 * time.Minute

// What a package's tests share.
var (
	scratch string
	shared  sync.Map
	exitMu  sync.Mutex
	atExit  []func()
)

// Main runs a package's tests, then stops whatever they shared.
func Main(m *testing.M) {
	var err error
	if text := os.Getenv("TENON_TEST_TIMEOUT"); text != "" {
		Timeout, err = time.ParseDuration(text)
	}
	if err == nil {
		scratch, err = os.MkdirTemp("", "tenon-test-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		os.Exit(2)
	}
	exit(m.Run())
}

// exit keeps the lock, so that an interrupt and the end of the tests do not both clean up.
func exit(code int) {
	exitMu.Lock()
	for _, stop := range slices.Backward(atExit) {
		stop()
	}
	_ = os.RemoveAll(scratch)
	if littered.Load() {
		code = 1
	}
	os.Exit(code)
}

// AtExit runs stop after the package's last test.
func AtExit(stop func()) {
	exitMu.Lock()
	defer exitMu.Unlock()
	atExit = append(atExit, stop)
}

// Once makes the value for a key on first use, and gives every test the same one.
func Once[T any](t testing.TB, key string, create func(context.Context) (T, error)) T {
	t.Helper()
	if scratch == "" {
		t.Fatal("this package's TestMain must call harness.Main")
	}
	once, _ := shared.LoadOrStore(key, sync.OnceValues(func() (T, error) {
		ctx, cancel := context.WithTimeout(context.Background(), max(Timeout, 5*time.Minute))
		defer cancel()
		return create(ctx)
	}))
	value, err := once.(func() (T, error))()
	Check(t, err)
	return value
}

// Check fails the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Context ends after Timeout. Unlike t.Context, it also works during cleanup.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until check returns nil, or fails the test with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	Check(t, kube.Poll(Context(t), check))
}

// BuildPlugin builds the plugin in dir, once for all tests, and returns its
// file, which is named after the folder.
func BuildPlugin(t testing.TB, dir string) string {
	t.Helper()
	dir, err := filepath.Abs(dir)
	Check(t, err)
	return Once(t, "plugin "+dir, func(ctx context.Context) (string, error) {
		folder, err := os.MkdirTemp(scratch, "plugin-")
		if err != nil {
			return "", err
		}
		file := filepath.Join(folder, filepath.Base(dir)+".wasm")
		if out, err := exec.CommandContext(ctx, local.Bin("tenon"), "plugin", "build", dir, "-o", file).CombinedOutput(); err != nil {
			return "", fmt.Errorf("tenon plugin build %s: %w\n%s", dir, err, out)
		}
		return file, nil
	})
}
