package host_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// killAt kills a host when the server has taken its nth write to a Bundle or a child, before it learns of that.
func killAt(host *harness.Host, n int32) <-chan struct{} {
	var writes atomic.Int32
	killed, process := make(chan struct{}), host.Process
	host.Proxy.After(func(r kube.Request) {
		if r.IsWrite() && (r.Resource == "bundles" || r.Resource == "configmaps" && strings.HasPrefix(r.Name, "child")) && writes.Add(1) == n {
			process.Kill()
			close(killed)
		}
	})
	return killed
}

func (f *fixture) noChildren() {
	f.t.Helper()
	for _, left := range f.List(kube.ConfigMap, f.ns) {
		if strings.HasPrefix(left.GetName(), "child") {
			f.t.Errorf("%s has leaked", left.Ref())
		}
	}
}

func TestKillAtAnyWriteLeaksNothing(t *testing.T) {
	f := started(t)
	// The inventory, two children and the status.
	for n := int32(1); n <= 4; n++ {
		killed := killAt(f.host, n)
		parent := f.bundle("a", `names: [child-a, child-b]`)
		await(t, killed)
		f.Delete(parent)
		f.host.Start()
		f.WaitGone(parent)
		f.noChildren()
	}
}

func TestStoppingFinishesThePassInFlight(t *testing.T) {
	f := started(t)
	process, stopping := f.host.Process, sync.OnceFunc(func() {
		_ = syscall.Kill(f.host.PID(), syscall.SIGTERM)
		_ = kube.Poll(t.Context(), func() error {
			if f.host.Ready(t.Context()) == nil {
				return fmt.Errorf("still ready")
			}
			return nil
		})
	})
	f.host.Proxy.Before(func(r kube.Request) int {
		if r.IsWrite() && r.Resource == "bundles" {
			stopping()
		}
		return 0
	})
	f.ready("a", `names: [child]`)
	harness.Eventually(t, func() error {
		if state := process.Exited(); state == nil || !state.Success() {
			return fmt.Errorf("want exit status 0, got %v", state)
		}
		return nil
	})
}

// pair starts a leader and a standby.
func pair(t *testing.T) (f *fixture, standby *harness.Host) {
	args := []string{"--leader-elect", "--lease-duration=4s", "--name", harness.Unique("pair")}
	f = started(t, args...)
	f.waitMetric(f.host, 1, "tenon_leader")
	return f, f.start(args...)
}

func TestStandbyIsWarmAndFinishesTheTeardownOfAKilledLeader(t *testing.T) {
	f, standby := pair(t)
	parent := f.ready("a", `objects: [{await: true, object: %s}, {await: true, object: %s}, {object: %s}]`,
		configMapText("child-1"), configMapText("child-2"), configMapText("child-3"))
	harness.Eventually(t, func() error {
		for _, r := range standby.Proxy.Requests() {
			if r.IsWatch() && r.Resource == "configmaps" {
				return nil
			}
		}
		return fmt.Errorf("the standby does not watch the children")
	})
	if writes := standby.Proxy.Writes(); len(writes) > 0 {
		t.Errorf("the standby wrote %v", writes)
	}
	killed := killAt(f.host, 1)
	f.Delete(parent)
	await(t, killed)
	f.WaitGone(parent)
	f.noChildren()
	f.waitMetric(standby, 1, "tenon_leader")
}

func TestHostThatLostItsLeaseWhileFrozenWritesNothing(t *testing.T) {
	f, standby := pair(t)
	f.ready("a", `names: [a]`)
	f.host.WaitIdle()
	harness.Check(t, syscall.Kill(f.host.PID(), syscall.SIGSTOP))
	f.waitMetric(standby, 1, "tenon_leader")

	// The old leader wakes up to work that nobody has done.
	standby.Proxy.Before(func(r kube.Request) int {
		if r.IsWrite() {
			return 503
		}
		return 0
	})
	parent := f.bundle("b", `names: [b]`)
	f.host.Proxy.Reset()
	harness.Check(t, syscall.Kill(f.host.PID(), syscall.SIGCONT))
	f.host.WaitLog("lost the lease")
	if writes := f.host.Proxy.Writes(); len(writes) > 0 {
		t.Errorf("the old leader wrote %v", writes)
	}
	standby.Proxy.Before(nil)
	f.WaitCondition(parent, "Ready", "True")
}

func TestShardsSplitParentsButNotPlacement(t *testing.T) {
	t.Parallel()
	f, name := newFixture(t, harness.Shared(t)), harness.Unique("sharded")
	start := func(shard string, plugins ...string) *harness.Host {
		options := f.options("--leader-elect", "--name", name, "--shard", shard)
		options.Plugins = append(options.Plugins, plugins...)
		options.Config = fmt.Sprintf(`{%s: {greeting: "from %s"}, scheduler: {purposeMappings: {own: {template: {spec: {profile: p, tenancy: Exclusive}}}}}}`, f.name, shard)
		return f.StartHost(options)
	}
	main, east := start(""), start("east", "scheduler")
	f.labelled("plain", "", "names: [plain]")
	f.labelled("east", "tenon.dev/shard: east", "names: [east]")
	f.WaitField(f.configMap("plain"), "data.greeting", "from ")
	f.WaitField(f.configMap("east"), "data.greeting", "from east")
	f.labelled("plain", "tenon.dev/shard: east", "names: [plain]")
	f.WaitField(f.configMap("plain"), "data.greeting", "from east")
	f.WaitExists(kube.Lease.Named(main.Namespace, name+"-"+f.name))
	f.WaitExists(kube.Lease.Named(main.Namespace, name+"-"+f.name+".east"))
	if passes := east.Metric("tenon_passes_total", `plugin="scheduler"`); passes > 0 {
		t.Errorf("a shard ran %v passes of a plugin that places", passes)
	}
}

func TestAPIServerRestartCostsNoWritesAndLosesNoEdit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Own(t))
	f.host = f.start()
	f.ready("a", `names: [a]`)
	f.host.NoWrites(func() {
		f.host.Proxy.Refuse()
		f.Stop()
		harness.Eventually(t, func() error {
			if f.host.Ready(t.Context()) == nil {
				return fmt.Errorf("the host is ready with no API server")
			}
			return nil
		})
		f.Start()
		harness.Check(t, f.host.Proxy.Restore())
		f.host.WaitReady()
	})
	f.ready("a", `names: [b]`)
	f.WaitGone(f.configMap("a"))
	f.Delete(f.configMap("b"))
	f.WaitExists(f.configMap("b"))
}
