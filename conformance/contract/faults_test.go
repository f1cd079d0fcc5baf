package contract_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/local"
)

// widget is the test plugin with a fault, under a name and an API group of its own.
func widget(t *testing.T, fault string) subject {
	dir := t.TempDir()
	for _, name := range []string{"plugin.cue", "sample.yaml"} {
		text := strings.ReplaceAll(read(t, "testdata/widget/"+name), "sound", fault)
		harness.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	s := subject{plugin: filepath.Join(dir, fault+".wasm"), sample: filepath.Join(dir, "sample.yaml"), patience: 4 * time.Second}
	build := exec.Command(local.Bin("tenon"), "plugin", "build", dir, "--module", harness.BuildPlugin(t, "testdata/widget"), "-o", s.plugin)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return s
}

func TestEachCheckCatchesAPluginThatBreaksIt(t *testing.T) {
	t.Parallel()
	if os.Getenv("TENON_TEST_KUBECONFIG") != "" {
		t.Skip("needs a local API server, and TENON_TEST_KUBECONFIG is set")
	}
	// The cases mostly wait, so more of them run at once than t.Parallel allows.
	var cases errgroup.Group
	cases.SetLimit(5)
	for fault, want := range map[string]map[string]string{
		"sound":     {},
		"clock":     {deterministic: "+  at: \"2031-01-01T00:00:00Z\""},
		"restless":  {converges: "nothing settles"},
		"failing":   {converges: "it never works"},
		"chatty":    {settles: "/widgets/a/status"},
		"echoing":   {repairs: `data.colour was edited and stays "greenx"`},
		"forgetful": {repairs: "was deleted and does not come back"},
		"prying":    {granted: "no grant to read Secret", converges: "1 failed"},
		"retaining": {cleans: "RETAINS=ConfigMap"},
		"clinging":  {cleans: "for nothing"},
	} {
		cases.Go(func() error {
			t.Run(fault, func(t *testing.T) {
				verdicts := examine(t, widget(t, fault))
				for _, check := range checks {
					got := verdicts[check]
					_, skipped := errors.AsType[unchecked](got)
					if text, breaks := want[check]; breaks && (got == nil || !strings.Contains(got.Error(), text)) {
						t.Errorf("%s: want a failure that says %q, got %v", check, text, got)
					} else if !breaks && got != nil && (!skipped || want[converges] == "") {
						t.Errorf("%s: want a pass, got %v", check, got)
					}
				}
			})
			return nil
		})
	}
	harness.Check(t, cases.Wait())
}
