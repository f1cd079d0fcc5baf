package main

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jstemmer/go-junit-report/v2/junit"
)

// TestMain lets a test run this binary as the command.
func TestMain(m *testing.M) {
	if os.Getenv("TENON_TEST_AS_REPORT") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func report(t *testing.T, args ...string) (output string, code int) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), "TENON_TEST_AS_REPORT=1", "TENON_TEST_KUBECONFIG=ambient")
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

func TestTheTableAndJUnitShowEveryOutcome(t *testing.T) {
	file := filepath.Join(t.TempDir(), "new", "junit.xml")
	output, code := report(t, "-junit", file, "./testdata/mixed", "./testdata/crash", "./testdata/broken")
	for _, want := range []string{
		"  PASS  API server keeps its CRDs\n  SKIP  without a cluster the CRD is not tried (no second cluster)\n  PASS  each case: good one of 4 GiB\n  FAIL  each case: bad one\n",
		"got <a>]]> [31m", "  FAIL  ends the process\n", "undefined: undeclared", "\n2 passed, 3 failed, 1 skipped\n",
	} {
		if !strings.Contains(output, want) || code != 1 {
			t.Fatalf("want exit code 1 and %q, got %d and:\n%s", want, code, output)
		}
	}
	var got junit.Testsuites
	text, err := os.ReadFile(file)
	if err == nil {
		err = xml.Unmarshal(text, &got)
	}
	if err != nil || got.Tests != 6 || got.Failures != 3 || got.Skipped != 1 || !strings.Contains(string(text), "the host's log") {
		t.Errorf("the JUnit file is wrong (%v):\n%s", err, text)
	}
}

func TestUnusableOptionsAreRefusedByName(t *testing.T) {
	for args, want := range map[string]string{
		"-plugin a.wasm":                 "PLUGIN needs SAMPLE",
		"-sample main.go":                "go with PLUGIN",
		"-plugin . -sample main.go":      "tenon plugin build",
		"-plugin a.wasm -sample main.go": "PLUGIN: stat a.wasm",
		"-cluster testdata":              "is a folder",
	} {
		if output, code := report(t, strings.Fields(args)...); code != 2 || !strings.Contains(output, want) {
			t.Errorf("%s: want exit code 2 and %q, got %d and %s", args, want, code, output)
		}
	}
}
