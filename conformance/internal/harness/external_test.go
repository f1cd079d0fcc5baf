package harness_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

var (
	requests  = kube.Kind{APIVersion: "clusters.openmcp.cloud/v1alpha1", Kind: "ClusterRequest"}
	services  = kube.Kind{APIVersion: "openmcp.cloud/v1alpha1", Kind: "PlatformService", ClusterScoped: true}
	sprockets = kube.Kind{APIVersion: "harness.example.com/v1", Kind: "Sprocket"}
)

// The test runs itself again as the guest of a cluster that holds bystanders.
func TestOnSomeoneElsesClusterTestsKeepToWhatTheyCreated(t *testing.T) {
	if os.Getenv("TENON_TEST_AS_GUEST") != "" {
		beAGuest(t)
		return
	}
	c := harness.Own(t)
	c.InstallCRDs(services, requests)
	c.Apply(services.Named("", "theirs").New(nil).String())
	c.Apply(configMap, "default")
	c.WaitExists(kube.ConfigMap.Named("kube-system", "extension-apiserver-authentication"))
	contents := func() (text string) {
		for _, kind := range []kube.Kind{kube.Namespace, kube.CRD, kube.ConfigMap, kube.ClusterRoleBinding, services, requests} {
			for _, o := range c.List(kind, "") {
				text += o.Ref().String() + " " + o.GetResourceVersion() + "\n"
			}
		}
		return text
	}
	before := contents()

	guest := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	guest.Env = append(os.Environ(), "TENON_TEST_AS_GUEST=1", "TENON_TEST_KUBECONFIG="+c.KubeconfigFile())
	output, err := guest.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "the cluster already has PlatformService theirs") {
		t.Fatalf("want the guest to pass and skip one case, got %v:\n%s", err, output)
	}
	if after := contents(); after != before {
		t.Errorf("the cluster held:\n%s\nand now holds:\n%s", before, after)
	}
}

func beAGuest(t *testing.T) {
	c := harness.Shared(t)
	t.Run("no host starts for parents that were there", func(t *testing.T) {
		c.For(t).StartHost(harness.HostOptions{Plugins: []string{"deployable"}})
		t.Error("it started")
	})

	// The host is killed while its finalizers hold a request and a Cluster. Only the Cluster's CRD is its own.
	ns := c.Namespace()
	c.StartHost(harness.HostOptions{
		Plugins: []string{"scheduler"},
		Config:  "scheduler: {purposeMappings: {a: {template: {spec: {profile: a, tenancy: Shared}}}}}",
	})
	c.WaitField(c.Apply(requests.Named(ns, "ours").New(map[string]any{"spec": map[string]any{"purpose": "a"}}).String()), "status.phase", "Granted")
	c.InstallCRDs(sprockets)
	c.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ours, namespace: default, finalizers: [example.com/held]}}`)
	c.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ours},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: default, namespace: %s}]}`, ns)
	c.WaitExists(kube.ServiceAccount.Named(ns, "default"))

	theirs := kube.ConfigMap.Named("default", "a")
	for _, user := range []*harness.Cluster{c, c.AsServiceAccount(ns, "default")} {
		user.WaitExists(theirs)
		_, patched := user.Client.Patch(t.Context(), theirs, "data: {k: changed}")
		for _, err := range []error{
			patched,
			user.Client.Delete(t.Context(), theirs),
			user.Client.Delete(t.Context(), kube.CRD.Named("", "platformservices.openmcp.cloud")),
			user.Client.Raw.DeleteAllOf(t.Context(), theirs.New(nil).Unstructured, client.InNamespace("default")),
		} {
			if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "the conformance suite") {
				t.Errorf("got %v, want the fence's 403", err)
			}
		}
	}
}

func TestACRDStaysOnceSomeoneElseUsesIt(t *testing.T) {
	c := harness.Shared(t)
	fence, err := local.StartFence(c.Client)
	harness.Check(t, err)
	harness.Check(t, local.InstallCRDs(harness.Context(t), fence.Client, sprockets))
	theirs := c.Apply(sprockets.Named(c.Namespace(), "theirs").New(nil).String())
	harness.Check(t, fence.Close(harness.Context(t)))
	if !c.Exists(theirs) || c.Get(kube.CRD.Named("", "sprockets.harness.example.com")).Deleting() {
		t.Error("the CRD was deleted")
	}
}
