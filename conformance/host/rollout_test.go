package host_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// shipping is a host with no files, on a cluster whose Plugins and Policies are this test's alone.
type shipping struct {
	*fixture
	registry *httptest.Server
	// private makes the registry ask for a password.
	private atomic.Bool
}

func newShipping(t *testing.T) *shipping {
	s := &shipping{fixture: newFixture(t, harness.Named(t, "remote"))}
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	s.registry = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); s.private.Load() && password != "sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	t.Cleanup(s.registry.Close)
	t.Cleanup(func() {
		for _, kind := range []string{"Plugin", "Policy"} {
			for _, o := range s.List(kube.Kind{APIVersion: "tenon.dev/v1alpha1", Kind: kind, ClusterScoped: true}, "") {
				s.Delete(o)
			}
		}
	})
	s.host = s.StartHost(harness.HostOptions{})
	return s
}

func (s *shipping) address() string { return s.registry.Listener.Addr().String() }

// push returns the image and its digest.
func (s *shipping) push(file, tag string) (image, digest string) {
	s.t.Helper()
	image = s.address() + "/plugins/" + s.name + ":" + tag
	return image, regexp.MustCompile(`sha256:[0-9a-f]{64}`).FindString(tenon(s.t, "plugin", "push", file, image))
}

func (s *shipping) plugin(spec string) kube.Object {
	s.t.Helper()
	return s.Apply(`{apiVersion: tenon.dev/v1alpha1, kind: Plugin, metadata: {name: %s}, spec: {%s}}`, s.name, spec)
}

func TestNewPluginIsPushedAndServedByAHostThatNeverRestarts(t *testing.T) {
	s, dir := newShipping(t), t.TempDir()
	s.name = "greeter"
	t.Chdir(dir)
	tenon(t, "plugin", "new", s.name)
	tenon(t, "plugin", "build", s.name)
	image, digest := s.push(filepath.Join(dir, "greeter.wasm"), "v1")

	s.private.Store(true)
	plugin := s.plugin(`image: "` + image + `", pullSecretRef: {namespace: ` + s.ns + `, name: pull}`)
	s.WaitCondition(plugin, "Stalled", "True", "PullFailed", "does not exist")
	s.ApplySecret(s.ns, "pull", ".dockerconfigjson", `{"auths":{"`+s.address()+`":{"username":"u","password":"sesame"}}}`)
	if got := s.WaitCondition(plugin, "Ready", "True").Text("status.digest"); got != digest {
		t.Errorf("want the digest %s, got %s", digest, got)
	}
	greeter := s.Apply(`{apiVersion: example.com/v1alpha1, kind: Greeter, metadata: {namespace: %s, name: a}, spec: {who: world}}`, s.ns)
	s.WaitCondition(greeter, "Ready", "True")

	// Uninstalling leaves the objects, and the parent can still be deleted.
	s.Delete(plugin)
	s.host.WaitLog("unloaded")
	child := s.Get(s.configMap(s.Get(greeter).Text("status.configMap")))
	s.Delete(greeter)
	s.WaitGone(greeter)
	s.WaitGone(child)
}

func TestBrokenRevisionIsRefusedWhileTheOldOneServesEvenAfterARestart(t *testing.T) {
	s := newShipping(t)
	good, digest := s.push(s.build(), "good")
	failing, _ := s.push(s.build(append(greeting("2.0.0", "hi"), `misbehave: *""`, `misbehave: *"panic"`)...), "failing")
	narrower, _ := s.push(s.build(append(greeting("3.0.0", "hey"), "read?:      string\n", "")...), "narrower")
	plugin := s.WaitCondition(s.plugin(`image: "`+good+`"`), "Ready", "True")
	parent := s.ready("a", `names: [a]`)
	s.host.WaitIdle()
	parent = s.Get(parent)

	for _, step := range [][2]string{
		{`image: "` + good + `", config: {greeting: 7}`, "greeting"},
		{`image: "` + good + `", digest: "sha256:` + strings.Repeat("0", 64) + `"`, "PullFailed"},
		{`image: "` + narrower + `"`, "could lose or refuse stored fields"},
		{`image: "` + failing + `"`, "it fails on Bundle " + s.ns + "/a"},
	} {
		refused := s.WaitCondition(s.plugin(step[0]), "Stalled", "True", step[1], "version 1.0.0 keeps serving")
		if got := refused.Text("status.digest"); got != digest {
			t.Errorf("with %s: want the active digest %s, got %s", step[0], digest, got)
		}
	}
	s.Unchanged(parent)
	s.host.Restart()
	s.ready("b", `names: [b]`)
	s.WaitField(s.configMap("b"), "data.greeting", "hello")

	s.WaitCondition(s.plugin(`force: true, image: "`+narrower+`"`), "Ready", "True", "3.0.0")
	s.WaitField(s.configMap("a"), "data.greeting", "hey")

	// What was pulled is cached, and a restart does not ask the registry.
	s.registry.Close()
	s.host.NoWrites(s.host.Restart)
	s.ready("c", `names: [c]`)
	s.WaitCondition(plugin, "Ready", "True")
}

func TestCanaryTouchesOnlyItsParentsAndADigestOutlastsItsTag(t *testing.T) {
	s := newShipping(t)
	image, digest := s.push(s.build(), "latest")
	_, nextDigest := s.push(s.build(greeting("2.0.0", "hi")...), "latest")
	stable := `image: "` + image + `", digest: "` + digest + `"`
	s.WaitCondition(s.plugin(stable), "Ready", "True", "1.0.0")
	s.WaitCondition(s.labelled("bird", "ring: first", "names: [bird]"), "Ready", "True")
	s.ready("rest", `names: [rest]`)
	s.host.WaitIdle()
	rest, restChild := s.Get(s.kind.Named(s.ns, "rest")), s.Get(s.configMap("rest"))

	canary := stable + `, canary: {image: "` + image + `", selector: {matchLabels: {ring: first}}}`
	candidate := s.file("plugin.yaml", `{apiVersion: tenon.dev/v1alpha1, kind: Plugin, metadata: {name: %s}, spec: {%s}}`, s.name, canary)
	s.contains(s.cli(1, "plan", "--plugins", s.host.PluginDir, "-f", candidate), "change Plugin "+s.name, "change ConfigMap NS/bird", "0 to create, 2 to change")

	plugin := s.plugin(canary)
	s.WaitField(plugin, "status.canaryDigest", nextDigest)
	s.WaitField(s.configMap("bird"), "data.greeting", "hi")
	s.host.WaitIdle()
	s.Unchanged(rest)
	s.Unchanged(restChild)

	s.plugin(stable)
	s.WaitField(s.configMap("bird"), "data.greeting", "hello")
	s.plugin(`image: "` + image + `", config: {greeting: promoted}`)
	s.WaitField(restChild, "data.greeting", "promoted")
}

func TestPluginActsAsItsServiceAccount(t *testing.T) {
	s := newShipping(t)
	image, _ := s.push(s.build(), "v1")
	grant := func(resources string) {
		s.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [
			{apiGroups: [%s.example.com], resources: ["*"], verbs: ["*"]}, {apiGroups: [""], resources: [%s], verbs: ["*"]}]}`, s.ns, s.name, resources)
	}
	grant("events")
	s.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}, subjects: [{kind: ServiceAccount, namespace: %[1]s, name: limited}]}`, s.ns)
	s.plugin(`image: "` + image + `", serviceAccountRef: {namespace: ` + s.ns + `, name: limited}`)
	parent := s.WaitCondition(s.bundle("a", `names: [a]`), "Stalled", "True", "Forbidden", "system:serviceaccount:"+s.ns+":limited", "configmaps")
	grant("events, configmaps")
	s.WaitCondition(parent, "Ready", "True")
}

func TestPolicyObjectIsEnforcedAndItsLastGoodVersionOutlastsARestart(t *testing.T) {
	s := newShipping(t)
	s.host.AddPlugin(s.build())
	policy := func(name, rule string) kube.Object {
		return s.Apply(`{apiVersion: tenon.dev/v1alpha1, kind: Policy, metadata: {name: %s}, spec: {data: {%[1]s: [b]}, rego: %q}}`, name, "package tenon.apply\n"+rule)
	}
	banned := s.WaitCondition(policy("banned", `deny contains "banned name" if input.object.metadata.name in data.banned`), "Ready", "True")
	parent := s.WaitCondition(s.bundle("b", `names: [b]`), "Ready", "False", "banned name", "Policy/banned.rego:2")

	s.WaitCondition(policy("banned", `deny contains "x" if input.objcet`), "Stalled", "True", "Policy/banned.rego:2", "stays in force")
	s.WaitCondition(policy("never", `deny contains`), "Stalled", "True", "Policy/never.rego")
	s.host.NoWrites(s.host.Restart)
	s.ready("a", `names: [a]`)
	s.WaitCondition(parent, "Ready", "False", "banned name")
	s.Delete(banned)
	s.WaitCondition(parent, "Ready", "True")
}
