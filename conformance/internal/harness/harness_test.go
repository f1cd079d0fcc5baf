package harness_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

func TestMain(m *testing.M) { harness.Main(m) }

const configMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: %s}, data: {k: v}}`

func TestClusterKeepsItsObjectsOverARestart(t *testing.T) {
	c := harness.Own(t)
	o := c.Apply(configMap, c.Namespace())
	c.Stop()
	if _, err := c.Client.Get(t.Context(), o); err == nil {
		t.Fatal("a stopped server answered")
	}
	c.Start()
	c.WaitField(o, "data.k", "v")
	if harness.Shared(t).Exists(o) {
		t.Error("two clusters share an object")
	}
}

func TestServiceAccountsAreSubjectToRBAC(t *testing.T) {
	c := harness.Shared(t)
	ns := c.Namespace()
	c.WaitExists(kube.ServiceAccount.Named(ns, "default"))
	if err := c.AsServiceAccount(ns, "default").TryApply(configMap, ns); !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want 403", err)
	}
}

func TestProxyRecordsAndDisturbsRequests(t *testing.T) {
	c := harness.Shared(t)
	ns, proxy := c.Namespace(), c.Proxy()
	through := harness.Connect(t, string(proxy.Kubeconfig()))
	o := through.Apply(configMap, ns)
	through.Get(o)
	if w := proxy.Writes(); len(w) != 1 || w[0].Resource != "configmaps" || w[0].Namespace != ns || w[0].Name != "a" || w[0].Status != http.StatusCreated {
		t.Errorf("recorded %v", w)
	}

	proxy.Strict(true)
	if _, err := through.Client.Patch(t.Context(), o, "bogus: 1"); err == nil {
		t.Error("an unknown field passed strict validation")
	}

	proxy.Before(func(kube.Request) int { return http.StatusConflict })
	if _, err := through.Client.Get(t.Context(), o); !apierrors.IsConflict(err) {
		t.Errorf("got %v, want the hook's 409", err)
	}
	proxy.Before(nil)

	for name, cut := range map[string]func(){"refusing": proxy.Refuse, "hanging": proxy.Hang} {
		cut()
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		if _, err := through.Client.Get(ctx, o); err == nil {
			t.Errorf("a %s proxy answered", name)
		}
		cancel()
		harness.Check(t, proxy.Restore())
		through.WaitExists(o)
	}
}

func TestOtherProjectsKindsCanBeInstalled(t *testing.T) {
	c := harness.Shared(t)
	gadget := kube.Kind{APIVersion: "harness.example.com/v1", Kind: "Gadget"}
	c.InstallCRDs(gadget, kube.HelmRepository, kube.Region)
	ns := c.Namespace()
	o := c.Apply(gadget.Named(ns, "a").New(nil).String())
	c.PatchStatus(o, `status: {conditions: [{type: Ready, status: "True", message: fine}]}`)
	c.WaitCondition(o, "Ready", "True", "fine")
	if err := c.TryApply(kube.HelmRepository.Named(ns, "a").New(map[string]any{"spec": map[string]any{"url": "nonsense"}}).String()); !apierrors.IsInvalid(err) {
		t.Errorf("got %v, want Flux's schema to refuse the URL", err)
	}
	c.Apply(`{apiVersion: v1, kind: Event, metadata: {name: e, namespace: %[1]s}, type: Normal, reason: Made, message: hi,
  involvedObject: {kind: Gadget, name: a, namespace: %[1]s}}`, ns)
	if got := c.Events(o); !slices.Equal(got, []string{"Normal Made: hi"}) {
		t.Errorf("Events are %q", got)
	}
}
