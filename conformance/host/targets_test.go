package host_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// remote is another cluster, with the fixture's namespace.
func (f *fixture) remote() *harness.Cluster {
	remote := harness.Named(f.t, "remote")
	remote.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, f.ns)
	return remote
}

func (f *fixture) onRemote(name string) string {
	return fmt.Sprintf(`{target: {secret: {namespace: %s, name: remote}}, object: %s}`, f.ns, configMapText(name))
}

func TestRemoteClusterThatIsCutOffLosesNothingAndWorkResumes(t *testing.T) {
	f := started(t)
	remote := f.remote()
	link := remote.Proxy()
	f.ApplySecret(f.ns, "remote", "kubeconfig", string(link.Kubeconfig()))
	edited, deleted := f.ready("edited", `objects: [%s]`, f.onRemote("old")), f.ready("deleted", `objects: [%s]`, f.onRemote("going"))
	abandoned := f.ready("abandoned", `objects: [%s]`, f.onRemote("left"))

	link.Refuse()
	f.WaitCondition(edited, "Ready", "False", "Unreachable", "secret:"+f.ns+"/remote")
	f.bundle("edited", `objects: [%s]`, f.onRemote("new"))
	f.Delete(deleted)
	f.WaitCondition(deleted, "Ready", "False", "Unreachable", "tenon.dev/abandon")
	f.Delete(f.Patch(abandoned, `metadata: {annotations: {tenon.dev/abandon: "true"}}`))
	f.WaitGone(abandoned)
	f.WaitEvent(abandoned, "ConfigMap "+f.ns+"/left")

	harness.Check(t, link.Restore())
	f.WaitCondition(edited, "Ready", "True")
	f.WaitGone(deleted)
	for name, want := range map[string]bool{"old": false, "new": true, "going": false, "left": true} {
		if remote.Exists(f.configMap(name)) != want {
			t.Errorf("ConfigMap %s: want exists=%t", name, want)
		}
	}
}

func TestTargetThatHangsDelaysNoOtherParent(t *testing.T) {
	f := started(t, "--workers=1")
	link := f.remote().Proxy()
	f.ApplySecret(f.ns, "remote", "kubeconfig", string(link.Kubeconfig()))
	f.ready("stuck", `objects: [%s]`, f.onRemote("a"))
	link.Hang()
	stuck := f.bundle("stuck", `objects: [%s]`, f.onRemote("b"))
	f.Wait(stuck, func(o kube.Object) error {
		if !strings.Contains(o.Text("metadata.annotations"), f.ns+"/b") {
			return fmt.Errorf("its pass has not begun")
		}
		return nil
	})
	f.ready("other", `names: [c]`)
	if now := f.Get(stuck); now.Field("status.observedGeneration").Int() == now.GetGeneration() {
		t.Errorf("the other parent was served only after this one's pass had ended: %s", now)
	}
	link.Resume()
	f.WaitCondition(stuck, "Ready", "True")
}

func TestKubeconfigFromASecretRunsNoProgramNamesNoFileAndIsFollowed(t *testing.T) {
	f := started(t)
	remote, marker := f.remote(), filepath.Join(t.TempDir(), "ran")
	parent := f.WaitCondition(f.bundle("a", `objects: [%s]`, f.onRemote("a")), "Ready", "False", "holds its kubeconfig, does not exist")
	kubeconfig := `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
		clusters: [{name: c, cluster: {server: "` + remote.Client.Config.Host + `"}}], users: [{name: u, user: {%s}}]}`
	for _, step := range [][2]string{
		{fmt.Sprintf(kubeconfig, `exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: touch, args: [`+marker+`]}`), "may not run a program"},
		{"token: [canary-77", "not valid YAML"},
		{fmt.Sprintf(kubeconfig, `tokenFile: `+marker), "name a file"},
	} {
		f.ApplySecret(f.ns, "remote", "kubeconfig", step[0])
		if got := f.WaitCondition(parent, "Ready", "False", step[1]).Text("status"); strings.Contains(got, "canary") || strings.Contains(got, marker) {
			t.Errorf("the status quotes the Secret: %s", got)
		}
	}
	f.ApplySecret(f.ns, "remote", "kubeconfig", remote.Kubeconfig())
	f.WaitCondition(parent, "Ready", "True")
	remote.WaitExists(f.configMap("a"))
}

func TestParentsLiveOnANamedConnectionThatIsAddedLater(t *testing.T) {
	f := started(t)
	remote := f.remote()
	there := *f
	there.Cluster = remote
	f.host.SetConfig(fmt.Sprintf(`{connections: {east: {kubeconfig: %s}}, %s: {home: {connection: east}}}`, remote.KubeconfigFile(), f.name))
	parent := there.ready("a", `names: [a]`)
	if owner := remote.Get(f.configMap("a")).GetAnnotations()["tenon.dev/owner"]; !strings.HasSuffix(owner, "connection:east") || f.Exists(f.configMap("a")) {
		t.Errorf("want the child beside its parent only, got the owner %q", owner)
	}
	remote.Delete(parent)
	remote.WaitGone(f.configMap("a"))
}
