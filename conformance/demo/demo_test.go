package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// asDemo makes the test binary be the demo.
const asDemo = "TENON_TEST_AS_DEMO"

func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
		return
	}
	harness.Timeout = 5 * time.Minute
	harness.Main(m)
}

type demo struct {
	*local.Process
	t    *testing.T
	temp string
}

func start(t *testing.T, dir string, args ...string) demo {
	t.Helper()
	temp := t.TempDir()
	self, err := os.Executable()
	harness.Check(t, err)
	cmd := exec.Command(self, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), asDemo+"=1", "TMPDIR="+temp)
	process, err := local.StartProcess(cmd, filepath.Join(t.TempDir(), "output"))
	harness.Check(t, err)
	t.Cleanup(process.Kill)
	return demo{process, t, temp}
}

// expect waits for output that matches, and returns the pattern's last group.
func (d demo) expect(pattern string) string {
	d.t.Helper()
	var match []string
	harness.Eventually(d.t, func() error {
		ended := d.Exited() != nil
		if match = regexp.MustCompile(pattern).FindStringSubmatch(d.Logs()); match == nil && !ended {
			return fmt.Errorf("no %q in:\n%s", pattern, d.Logs())
		}
		return nil
	})
	if match == nil {
		d.t.Fatalf("it ended without %q:\n%s", pattern, d.Logs())
	}
	return match[len(match)-1]
}

func (d demo) interrupt() { harness.Check(d.t, syscall.Kill(d.PID(), syscall.SIGINT)) }

// endsCleanly checks the exit code, and that nothing is left.
func (d demo) endsCleanly(code int) {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		if d.Exited() == nil {
			return fmt.Errorf("still running:\n%s", d.Logs())
		}
		return nil
	})
	if got := d.Exited().ExitCode(); got != code {
		d.t.Errorf("exit code %d, want %d:\n%s", got, code, d.Logs())
	}
	if left, err := os.ReadDir(d.temp); err != nil || len(left) > 0 {
		d.t.Errorf("files left: %v, %v", left, err)
	}
	// Every child has a file under temp among its arguments. Only Linux has these files.
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range commands {
		if command, _ := os.ReadFile(file); strings.Contains(string(command), d.temp) {
			d.t.Errorf("process left: %q", command)
		}
	}
}

func TestDemoShowsEverythingAndLeavesNothing(t *testing.T) {
	d := start(t, ".")
	for _, pattern := range []string{
		`a stand-in for kcp`,
		`control-plane +mcp +Granted +\S+ +Exclusive`,
		`payroll is Pending: .*region antarctica`,
		`PlatformMesh \S+\n(    .*\n)*    Ready\n`,
		`ManagedProvider \S+\n(    .*\n)*    Ready\n`,
		`├── orgs +orgs +Ready`,
		`    ├── \S+-[a-z0-9]{16} +provider +Ready`,
	} {
		d.expect(pattern)
	}
	d.endsCleanly(0)
}

func TestInterruptedDemoLeavesNothing(t *testing.T) {
	d := start(t, ".")
	d.expect(`a stand-in for kcp`)
	d.interrupt()
	d.endsCleanly(interruptedCode)
}

func TestDemoFailsOutsideTheRepository(t *testing.T) {
	d := start(t, t.TempDir())
	d.expect(`run this inside the repository`)
	d.endsCleanly(1)
}

func TestDevStaysUpAndTakesPolicies(t *testing.T) {
	d := start(t, ".", "-dev")
	client, err := kube.FromKubeconfigFile(d.expect(`export KUBECONFIG='(.*)'\n`))
	harness.Check(t, err)
	policy := filepath.Join(d.expect(`policies \(\*\.rego\) +(.*)\n`), "closed.rego")
	harness.Check(t, os.WriteFile(policy, []byte("package tenon.schedule\n\ndeny contains \"closed today\" if true\n"), 0o600))

	// A request that comes before the policy is placed, so each attempt makes a new one.
	cluster := harness.Connect(t, string(client.Kubeconfig()))
	harness.Eventually(t, func() error {
		request := cluster.Apply(`{apiVersion: clusters.openmcp.cloud/v1alpha1, kind: ClusterRequest, metadata: {name: %s}, spec: {purpose: mcp}}`, harness.Unique("request"))
		request = cluster.Wait(request, func(o kube.Object) error {
			if o.Condition("Ready").Status == "" {
				return fmt.Errorf("%s has no status", o.Ref())
			}
			return nil
		})
		if why := request.Condition("Ready").Message; !strings.Contains(why, "closed today") {
			return fmt.Errorf("the request says %q", why)
		}
		return nil
	})
	d.interrupt()
	d.endsCleanly(0)
}
