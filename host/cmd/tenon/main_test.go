package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/plugin"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"tenon": main}) }

// TestScripts runs testdata/*.txtar. A script has $APP, the sources of a plugin;
// $PLUGINS, a folder with that plugin built; and "exits N ARGS", which runs
// tenon and checks its exit code.
func TestScripts(t *testing.T) {
	app, err := filepath.Abs("testdata/app")
	if err != nil {
		t.Fatal(err)
	}
	plugins, cache := t.TempDir(), t.TempDir()
	if err := install(t.Context(), app, plugins, cache); err != nil {
		t.Fatal(err)
	}
	// Scripts get a home of their own, in which Go would build everything anew.
	goEnv, err := goEnvironment("GOCACHE", "GOMODCACHE", "GOPROXY", "GOFLAGS", "GOTOOLCHAIN")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, goEnv...), "APP="+app, "PLUGINS="+plugins, "TENON_CACHE_DIR="+cache)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// install builds a plugin, and compiles it once for all the scripts.
func install(ctx context.Context, source, dir, cache string) error {
	data, err := plugin.Build(ctx, source, nil)
	if err != nil {
		return err
	}
	revision, err := catalog.Open(data, cache)
	if err != nil {
		return err
	}
	defer revision.Close()
	return errors.Join(revision.Load(ctx), os.WriteFile(filepath.Join(dir, "app.wasm"), data, 0o644))
}

func goEnvironment(names ...string) (vars []string, _ error) {
	for _, name := range names {
		value, err := exec.Command("go", "env", name).Output()
		if err != nil {
			return nil, err
		}
		vars = append(vars, fmt.Sprintf("%s=%s", name, value[:len(value)-1]))
	}
	return vars, nil
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec("tenon", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("tenon exited with %d, not %s", code, args[0])
	}
}
