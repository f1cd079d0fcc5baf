// Package k0rdent_test runs the providerinterface plugin on two API servers: a
// management cluster and a Region. The providers' kinds are stand-ins with open
// schemas, and no controller of k0rdent or Cluster API runs.
package k0rdent_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	api     = "k0rdent.mirantis.com/v1beta1"
	system  = "kcm-system"
	managed = `k0rdent.mirantis.com/managed: "true"`
	// east is the Region that the tests share.
	east = "east"
)

var (
	credentials        = kube.Kind{APIVersion: api, Kind: "Credential"}
	accessManagements  = kube.Kind{APIVersion: api, Kind: "AccessManagement", ClusterScoped: true}
	providerInterfaces = kube.Kind{APIVersion: api, Kind: "ProviderInterface", ClusterScoped: true}
	azureIdentities    = kube.Kind{APIVersion: "infrastructure.cluster.x-k8s.io/v1beta1", Kind: "AzureClusterIdentity"}
	awsIdentities      = kube.Kind{APIVersion: "infrastructure.cluster.x-k8s.io/v1beta2", Kind: "AWSClusterStaticIdentity", ClusterScoped: true}
	roleIdentities     = kube.Kind{APIVersion: "example.com/v1", Kind: "RoleIdentity"}
	linkedIdentities   = kube.Kind{APIVersion: "example.com/v1", Kind: "LinkedIdentity"}

	access = accessManagements.Named("", "kcm")

	// With rechecks an hour apart, only a watch can bring about what a test waits for.
	hostOptions = harness.HostOptions{Plugins: []string{"providerinterface"}, Args: []string{"--recheck-interval", "1h"}}
)

// landscape is the shared clusters as one test sees them.
type landscape struct {
	*harness.Cluster
	region *harness.Cluster
	host   *harness.Host
	t      *testing.T
}

func setUp(t *testing.T) landscape {
	t.Helper()
	t.Parallel()
	l := landscape{Cluster: harness.Named(t, "main"), region: harness.Named(t, "region"), t: t}
	harness.Once(t, "kinds", func(context.Context) (bool, error) {
		if local.UpstreamCRDs() != "" {
			l.InstallCRDs(credentials, accessManagements, kube.ClusterDeployment)
		} else {
			l.Apply(file(t, "testdata/clusterdeployments.yaml"))
		}
		l.InstallCRDs(kube.Region, kube.ClusterTemplate)
		return true, nil
	})
	l.host = l.SharedHost(hostOptions)
	harness.Once(t, "providers", func(context.Context) (bool, error) {
		crd := l.WaitExists(kube.CRD.Named("", "providerinterfaces.k0rdent.mirantis.com"))
		l.region.Apply(crd.Ref().New(map[string]any{"spec": crd.Object["spec"]}).String())
		for _, c := range []*harness.Cluster{l.Cluster, l.region} {
			c.InstallCRDs(azureIdentities, awsIdentities, roleIdentities, linkedIdentities)
			c.Apply(file(t, "../../deploy/examples/providerinterface/provider.yaml"))
			c.Apply(file(t, "testdata/providers.yaml"))
		}
		l.Apply(kube.Namespace.Named("", system).New(nil).String())
		l.addRegion(east, l.region.Kubeconfig())
		return true, nil
	})
	return l
}

func file(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	harness.Check(t, err)
	return string(text)
}

func (l landscape) addRegion(name, kubeconfig string) kube.Object {
	l.t.Helper()
	l.ApplySecret(system, name, "config", kubeconfig)
	return l.Apply(`{apiVersion: %s, kind: Region, metadata: {name: %s}, spec: {kubeConfig: {name: %[2]s, key: config}}}`, api, name)
}

// target is the cluster that a Credential with that region copies to.
func (l landscape) target(region string) *harness.Cluster {
	if region == "" {
		return l.Cluster
	}
	return l.region
}

// secret puts a Secret with a new name in the system namespace. Its value is password(name).
func (l landscape) secret() kube.Ref {
	l.t.Helper()
	name := harness.Unique("cloud")
	return l.ApplySecret(system, name, "key", password(name)).Ref()
}

func password(name string) string { return "password-of-" + name }

// azure makes an identity for a Secret, under the same name.
func (l landscape) azure(secret kube.Ref) kube.Ref {
	l.t.Helper()
	return l.Apply(`{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, spec: {clientID: me, clientSecret: {namespace: %[3]s, name: %[4]s}}}`,
		azureIdentities.APIVersion, azureIdentities.Kind, system, secret.Name).Ref()
}

// credential makes a Credential in the system namespace, named as its identity is.
func (l landscape) credential(identity kube.Ref, region string) kube.Ref {
	l.t.Helper()
	return l.Apply(credentialText(credentials.Named(system, identity.Name), "", identity, region)).Ref()
}

func credentialText(at kube.Ref, metadata string, identity kube.Ref, region string) string {
	if region != "" {
		region = "region: " + region
	}
	return fmt.Sprintf(`{apiVersion: %s, kind: Credential, metadata: {namespace: %s, name: %s, %s},
  spec: {identityRef: {apiVersion: %s, kind: %s, namespace: %q, name: %s}, %s}}`,
		api, at.Namespace, at.Name, metadata, identity.APIVersion, identity.Kind, identity.Namespace, identity.Name, region)
}

// rules are all tests' access rules, since there is only one AccessManagement.
var rules = struct {
	sync.Mutex
	set map[string]bool
}{set: map[string]bool{}}

// grant adds a rule until the test ends or revoke is called.
func (l landscape) grant(targetNamespaces string, sources ...kube.Ref) (revoke func()) {
	l.t.Helper()
	var names []string
	for _, source := range sources {
		names = append(names, source.Name)
	}
	rule := fmt.Sprintf(`{targetNamespaces: {%s}, resources: [{kind: Credential, names: [%s]}]}`, targetNamespaces, strings.Join(names, ", "))
	edit := func(change func()) {
		rules.Lock()
		defer rules.Unlock()
		change()
		l.Apply(`{apiVersion: %s, kind: AccessManagement, metadata: {name: kcm}, spec: {accessRules: [%s]}}`,
			api, strings.Join(slices.Sorted(maps.Keys(rules.set)), ", "))
	}
	edit(func() { rules.set[rule] = true })
	revoke = sync.OnceFunc(func() { edit(func() { delete(rules.set, rule) }) })
	l.t.Cleanup(revoke)
	return revoke
}

func list(namespaces ...string) string { return "list: [" + strings.Join(namespaces, ", ") + "]" }

// in is the namesake of an object in another namespace.
func in(namespace string, ref kube.Ref) kube.Ref {
	ref.Namespace = namespace
	return ref
}

func (l landscape) waitReady(credential kube.Ref) {
	l.t.Helper()
	l.WaitCondition(credential, "CredentialReady", "True", "Succeeded")
	l.WaitField(credential, "status.ready", true)
}

func (l landscape) waitUnready(credential kube.Ref, why ...string) {
	l.t.Helper()
	if got := l.WaitCondition(credential, "CredentialReady", "False", why...).Text("status.ready"); got != "false" {
		l.t.Errorf("%s has status.ready %q beside a false condition", credential, got)
	}
}

func (l landscape) waitAccessError(text string) {
	l.t.Helper()
	l.Wait(access, func(o kube.Object) error {
		if got := o.Text("status.error"); !strings.Contains(got, text) {
			return fmt.Errorf("status.error is %q, want %q in it", got, text)
		}
		return nil
	})
}

func waitValue(c *harness.Cluster, secret kube.Ref, want string) {
	c.Wait(secret, func(o kube.Object) error {
		if got := o.SecretValue("key"); got != want {
			return fmt.Errorf("its value is %q, want %q", got, want)
		}
		return nil
	})
}
