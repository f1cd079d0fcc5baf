// Package openmcp_test runs openMCP's plugins against three API servers: an
// onboarding, a platform and a workload cluster. The tests play the cluster
// provider, by giving each Cluster the workload cluster's kubeconfig.
package openmcp_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

func TestMain(m *testing.M) { harness.Main(m) }

var (
	clusters        = kube.Kind{APIVersion: "clusters.openmcp.cloud/v1alpha1", Kind: "Cluster"}
	clusterRequests = kube.Kind{APIVersion: "clusters.openmcp.cloud/v1alpha1", Kind: "ClusterRequest"}
	accessRequests  = kube.Kind{APIVersion: "clusters.openmcp.cloud/v1alpha1", Kind: "AccessRequest"}
	clusterProfiles = kube.Kind{APIVersion: "clusters.openmcp.cloud/v1alpha1", Kind: "ClusterProfile", ClusterScoped: true}
	controlPlanes   = kube.Kind{APIVersion: "core.open-control-plane.io/v2alpha1", Kind: "ControlPlane"}

	clusterProviders = kube.Kind{APIVersion: "openmcp.cloud/v1alpha1", Kind: "ClusterProvider", ClusterScoped: true}
	serviceProviders = kube.Kind{APIVersion: "openmcp.cloud/v1alpha1", Kind: "ServiceProvider", ClusterScoped: true}
	platformServices = kube.Kind{APIVersion: "openmcp.cloud/v1alpha1", Kind: "PlatformService", ClusterScoped: true}
)

const (
	// fleet holds the Clusters that the scheduler makes.
	fleet = "openmcp-fleet"

	schedulerConfig = `
scheduler:
  purposeMappings:
    mcp: {template: {metadata: {namespace: ` + fleet + `}, spec: {profile: small, tenancy: Exclusive}}}
`
	landscapeObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: ` + fleet + `}}
---
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: ClusterProfile
metadata: {name: small}
spec: {providerRef: {name: tenon}, providerConfigRef: {name: none}, supportedVersions: [{version: 1.37.0}]}
`
)

type landscape struct {
	onboarding, platform, workload *harness.Cluster
	host                           *harness.Host
	t                              *testing.T
}

// shared returns the landscape that most tests use.
func shared(t *testing.T) landscape {
	t.Helper()
	l := landscape{onboarding: harness.Named(t, "onboarding"), platform: harness.Shared(t), workload: harness.Named(t, "workload"), t: t}
	if local.UpstreamCRDs() != "" {
		// Not AccessRequest: upstream's lacks spec.permissions. TestTokenIsRenewedAndItsCopyFollows has it.
		l.platform.InstallCRDs(clusters, clusterRequests, clusterProfiles, clusterProviders, serviceProviders, platformServices)
		l.onboarding.InstallCRDs(controlPlanes)
	}
	kubeconfig := harness.Once(t, "onboarding kubeconfig", func(context.Context) (string, error) {
		dir, err := os.MkdirTemp("", "tenon-onboarding-")
		if err != nil {
			return "", err
		}
		harness.AtExit(func() { _ = os.RemoveAll(dir) })
		file := filepath.Join(dir, "kubeconfig")
		return file, l.onboarding.Client.WriteKubeconfig(file)
	})
	l.host = l.platform.SharedHost(harness.HostOptions{
		Plugins: []string{"scheduler", "deployable", "accessrequest", "controlplane"},
		Config: schedulerConfig + fmt.Sprintf(`
connections: {onboarding: {kubeconfig: %q}}
managedControlPlane:
  onboarding: {connection: onboarding}
  exposedEndpoints: [{name: external, renameTo: api}]
`, kubeconfig),
		Policies: map[string]string{"rights.rego": `package tenon.apply

deny contains "no request gets at nodes" if "nodes" in input.object.rules[_].resources
`},
	})
	l.platform.Apply(landscapeObjects)
	return l
}

// provide gives a Cluster its kubeconfig, as its provider would.
func (l landscape) provide(cluster kube.Ref, kubeconfig string) kube.Object {
	l.t.Helper()
	return l.platform.ApplySecret(cluster.Namespace, cluster.Name+"-kubeconfig", "value", kubeconfig)
}

// labelled selects what the platform holds for a control plane.
func labelled(cp kube.Object) client.ListOption {
	return client.MatchingLabels{"core.openmcp.cloud/mcp-namespace": cp.GetNamespace(), "core.openmcp.cloud/mcp-name": cp.GetName()}
}

// provision waits for a control plane's Cluster, provides it, and returns it and its ClusterRequest.
func (l landscape) provision(cp kube.Object) (cluster kube.Ref, request kube.Object) {
	l.t.Helper()
	l.onboarding.WaitCondition(cp, "ClusterRequestReady", "True")
	request = one(l.t, l.platform.List(clusterRequests, "", labelled(cp)))
	cluster = clusters.Named(request.Text("status.cluster.namespace"), request.Text("status.cluster.name"))
	l.provide(cluster, l.workload.Kubeconfig())
	return cluster, request
}

// granted lists what the requests of a namespace have on the workload cluster.
func (l landscape) granted(namespace string) (objects []kube.Ref) {
	l.t.Helper()
	for _, kind := range []kube.Kind{kube.ServiceAccount, kube.Role, kube.RoleBinding, kube.ClusterRole, kube.ClusterRoleBinding} {
		for _, o := range l.workload.List(kind, "", client.MatchingLabels{"tenon.clusters.openmcp.cloud/managed-by-namespace": namespace}) {
			objects = append(objects, o.Ref())
		}
	}
	return objects
}

func one(t *testing.T, objects []kube.Object) kube.Object {
	t.Helper()
	if len(objects) != 1 {
		t.Fatalf("want one object, got %v", objects)
	}
	return objects[0]
}

// holder acts through the kubeconfig in a Secret.
func holder(t *testing.T, secret kube.Object) *harness.Cluster {
	t.Helper()
	return harness.Connect(t, secret.SecretValue("kubeconfig"))
}

// wantRights waits until the API server's whole account of a user's rights in a
// namespace is want, each as "verb resource", beside what every user may do.
func wantRights(t *testing.T, user *harness.Cluster, namespace string, want ...string) {
	t.Helper()
	slices.Sort(want)
	harness.Eventually(t, func() error {
		review := kube.Kind{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectRulesReview"}.Named("", "").
			New(map[string]any{"spec": map[string]any{"namespace": namespace}})
		if err := user.Client.Raw.Create(t.Context(), review.Unstructured); err != nil {
			return err
		}
		var got []string
		for _, rule := range review.Field("status.resourceRules").Array() {
			for _, resource := range rule.Get("resources").Array() {
				for _, verb := range rule.Get("verbs").Array() {
					if !strings.HasPrefix(resource.Str, "selfsubject") && resource.Str != "clustertrustbundles" {
						got = append(got, verb.Str+" "+resource.Str)
					}
				}
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the rights in %s are %q, want %q", namespace, got, want)
		}
		return nil
	})
}

// wantList waits until a user's attempt to list ends in a way that passes is.
func wantList(t *testing.T, user *harness.Cluster, kind kube.Kind, namespace string, is func(error) bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		if _, err := user.Client.List(t.Context(), kind, namespace); !is(err) {
			return fmt.Errorf("listing %s in %q gives the error %v", kind.Kind, namespace, fmt.Sprint(err))
		}
		return nil
	})
}

var forbidden, unauthorized = apierrors.IsForbidden, apierrors.IsUnauthorized

func allowed(err error) bool { return err == nil }
