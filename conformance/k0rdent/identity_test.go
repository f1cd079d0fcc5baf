package k0rdent_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// inBothPlaces runs a test for the management cluster and for the Region.
func inBothPlaces(t *testing.T, test func(l landscape, region string)) {
	t.Parallel()
	t.Run("namespace", func(t *testing.T) { test(setUp(t), "") })
	t.Run("Region", func(t *testing.T) { test(setUp(t), east) })
}

func TestAzureIdentityAndItsSecretAreCopied(t *testing.T) {
	inBothPlaces(t, func(l landscape, region string) {
		secret, tenant := l.secret(), harness.Unique("made-by-the-rule")
		identity := l.azure(secret)
		source := l.credential(identity, region)
		l.grant(list(tenant), source)

		l.waitReady(in(tenant, source))
		target := l.target(region)
		waitValue(target, in(tenant, secret), password(secret.Name))
		copied := target.Get(in(tenant, identity))
		if copied.Text("spec.clientID") != "me" || copied.Text("spec.clientSecret.namespace") != tenant {
			l.t.Errorf("the copy's spec is %s", copied.Text("spec"))
		}
		if labels := copied.GetLabels(); len(labels) != 2 || labels["k0rdent.mirantis.com/credential."+tenant+"."+source.Name] != "true" {
			l.t.Errorf("the copy's labels are %v", labels)
		}
		if original := l.Get(identity); original.GetGeneration() != 1 || len(original.GetLabels()) > 0 {
			l.t.Errorf("the source has changed: %s", original)
		}
		if region != "" && l.Exists(in(tenant, secret)) {
			l.t.Error("a Region's Secret is also in the tenant's namespace on the management cluster")
		}
	})
}

func TestPlainSecretIsCopied(t *testing.T) {
	inBothPlaces(t, func(l landscape, region string) {
		const binary = "\x00\xff\n"
		secret := l.Apply(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, type: example.com/cloud, data: {key: AP8K, empty: ""}}`,
			system, harness.Unique("cloud")).Ref()
		source, tenant := l.credential(secret, region), l.Namespace()
		l.grant(list(tenant), source)

		l.waitReady(in(tenant, source))
		copied := l.target(region).Get(in(tenant, secret))
		if copied.SecretValue("key") != binary || !copied.Field("data.empty").Exists() || copied.Text("type") != "example.com/cloud" {
			l.t.Errorf("the copy is %s", copied)
		}
	})
}

func TestChainOfIdentitiesIsCopied(t *testing.T) {
	inBothPlaces(t, func(l landscape, region string) {
		secret, tenant := l.secret(), l.Namespace()
		identity := l.azure(secret)
		role := l.Apply(`{apiVersion: example.com/v1, kind: RoleIdentity, metadata: {namespace: %s, name: %s}, spec: {source: {name: %[2]s}}}`, system, identity.Name).Ref()
		source := l.credential(role, region)
		revoke := l.grant(list(tenant), source)

		l.waitReady(in(tenant, source))
		target := l.target(region)
		target.WaitField(in(tenant, role), "spec.source.namespace", tenant)
		target.WaitField(in(tenant, identity), "spec.clientSecret.namespace", tenant)
		waitValue(target, in(tenant, secret), password(secret.Name))

		revoke()
		for _, ref := range []kube.Ref{role, identity, secret} {
			target.WaitGone(in(tenant, ref))
		}
	})
}

func TestClusterScopedIdentityIsSharedAndGoesWithItsLastHolder(t *testing.T) {
	inBothPlaces(t, func(l landscape, region string) {
		secret, a, b := l.secret(), l.Namespace(), l.Namespace()
		identity := l.Apply(`{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {secretRef: %[3]s}}`, awsIdentities.APIVersion, awsIdentities.Kind, secret.Name).Ref()
		source := l.credential(identity, region)
		revoke := l.grant(list(a, b), source)
		for _, namespace := range []string{system, a, b} {
			l.waitReady(in(namespace, source))
		}
		target := l.target(region)
		waitValue(target, secret, password(secret.Name))
		shared := target.Get(identity)
		if holders := len(shared.GetLabels()) - 1; region != "" && holders != 3 {
			l.t.Errorf("want 3 holders, got the labels %v", shared.GetLabels())
		}

		revoke()
		l.WaitGone(in(a, source))
		l.WaitGone(in(b, source))
		if target.Get(identity).GetUID() != shared.GetUID() {
			l.t.Error("the identity went while it had a holder")
		}
		l.Delete(source)
		l.WaitGone(source)
		for _, ref := range []kube.Ref{identity, secret} {
			if !l.Exists(ref) || l.region.Exists(ref) {
				l.t.Errorf("%s should be on the management cluster only", ref)
			}
		}
	})
}

func TestCycleIsReportedAndCopiesNothing(t *testing.T) {
	l := setUp(t)
	const link = `{apiVersion: example.com/v1, kind: LinkedIdentity, metadata: {namespace: kcm-system, name: %s}, spec: {next: %s}}`
	a, b := harness.Unique("a"), harness.Unique("b")
	first, second := l.Apply(link, a, b).Ref(), l.Apply(link, b, a).Ref()

	l.waitUnready(l.credential(first, east), fmt.Sprintf("cycle: %s -> %s -> %[1]s", first, second))
	if l.region.Exists(first) || l.region.Exists(second) {
		t.Error("part of the cycle was copied")
	}
}

func TestRotationReachesEveryCopy(t *testing.T) {
	l := setUp(t)
	secret, a, b := l.secret(), l.Namespace(), l.Namespace()
	here := l.credential(l.azure(secret), "")
	there := l.Apply(credentialText(credentials.Named(system, secret.Name+"-east"), "", secret, east)).Ref()
	l.grant(list(a, b), here, there)
	everyCopyHas := func(value string) {
		for _, namespace := range []string{system, a, b} {
			waitValue(l.Cluster, in(namespace, secret), value)
			waitValue(l.region, in(namespace, secret), value)
			l.waitReady(in(namespace, here))
			l.waitReady(in(namespace, there))
		}
	}
	everyCopyHas(password(secret.Name))

	l.ApplySecret(system, secret.Name, "key", password("rotated"))
	everyCopyHas(password("rotated"))

	l.region.Patch(in(a, secret), `stringData: {key: tampered}`)
	l.Delete(in(b, secret))
	everyCopyHas(password("rotated"))

	told := l.host.Logs() + fmt.Sprint(l.List(credentials, ""), l.List(kube.Event, ""), l.Get(in(a, secret)).GetAnnotations())
	if strings.Contains(told, password("")) {
		t.Error("a Secret's value is in the log, a Credential, an Event or an annotation")
	}
}

func TestImmutableSecretIsReplaced(t *testing.T) {
	l := setUp(t)
	const immutable = `{apiVersion: v1, kind: Secret, metadata: {namespace: kcm-system, name: %s}, immutable: true, stringData: {key: %s}}`
	secret := l.Apply(immutable, harness.Unique("cloud"), "old").Ref()
	source := l.credential(secret, east)
	l.waitReady(source)

	l.Delete(secret)
	l.waitUnready(source, secret.String()+" does not exist")
	waitValue(l.region, secret, "old")

	l.Apply(immutable, secret.Name, "new")
	waitValue(l.region, secret, "new")
	l.waitReady(source)
}

func TestCredentialRecoversWhenItsRegionAndProviderArrive(t *testing.T) {
	l := setUp(t)
	secret, region := l.secret(), harness.Unique("late")
	kind := kube.Kind{APIVersion: region + ".example.com/v1", Kind: "Token"}
	identity := kind.Named(system, secret.Name)
	source := l.credential(identity, region)
	l.waitUnready(source, "Region "+region+" does not exist")

	added := l.addRegion(region, l.region.Kubeconfig())
	l.waitUnready(source, "no ProviderInterface")

	l.region.Apply(`{apiVersion: %s, kind: ProviderInterface, metadata: {name: %s}, spec: {clusterIdentities: [
  {group: %[2]s.example.com, version: v1, kind: Token, references: [{group: "", version: v1, kind: Secret, nameFieldPath: spec.from}]}]}}`, api, region)
	l.waitUnready(source, identity.String()+" does not exist")

	l.InstallCRDs(kind)
	l.Apply(identity.New(map[string]any{"spec": map[string]any{"from": secret.Name}}).String())
	l.waitUnready(source, "not served")

	l.region.InstallCRDs(kind)
	l.waitReady(source)
	l.region.WaitField(identity, "spec.from", secret.Name)
	waitValue(l.region, secret, password(secret.Name))

	l.Delete(added)
	l.waitUnready(source, "Region "+region+" does not exist")
	l.Delete(source)
	l.WaitGone(source)
}

func TestTenantsCredentialCanBeRevokedAfterItsRegionIsDeleted(t *testing.T) {
	l := setUp(t)
	secret, owner, tenant := l.secret(), l.Namespace(), l.Namespace()
	l.ApplySecret(owner, "west-kubeconfig", "value", l.region.Kubeconfig())
	region := l.Apply(`{apiVersion: %s, kind: Region, metadata: {name: %s}, spec: {clusterDeployment: {namespace: %[2]s, name: west}}}`, api, owner)
	source := l.credential(secret, region.GetName())
	revoke := l.grant(list(tenant), source)
	waitValue(l.region, in(tenant, secret), password(secret.Name))

	// Policy lends the kubeconfig only while the Region exists.
	l.Delete(region)
	l.waitUnready(in(tenant, source), "does not exist")
	revoke()
	l.WaitGone(in(tenant, source))
}

func TestTroubleInARegionIsReportedAndLeaksNothing(t *testing.T) {
	l := setUp(t)
	secret, region, proxy := l.secret(), harness.Unique("flaky"), l.region.Proxy()
	l.addRegion(region, string(proxy.Kubeconfig()))
	source := l.credential(secret, region)
	l.waitReady(source)

	proxy.Before(func(r kube.Request) int {
		if r.IsWrite() {
			return http.StatusInternalServerError
		}
		return 0
	})
	l.ApplySecret(system, secret.Name, "key", "rotated")
	l.waitUnready(source, "WriteFailed")
	proxy.Before(nil)
	l.waitReady(source)
	waitValue(l.region, secret, "rotated")

	proxy.Refuse()
	l.Delete(source)
	l.WaitCondition(source, "CredentialReady", "False", "Unreachable")
	harness.Check(t, proxy.Restore())
	l.WaitGone(source)
	if l.region.Exists(secret) {
		t.Error("the copy outlived its Credential")
	}
}

func TestProviderInterfaceIsServedAndRefusesALeadingDot(t *testing.T) {
	l := setUp(t)
	crd := l.Get(kube.CRD.Named("", "providerinterfaces.k0rdent.mirantis.com"))
	if crd.Text("spec.scope") != "Cluster" || crd.Text("spec.names.shortNames") != `["pi"]` {
		t.Errorf("the CRD has the scope %s and the names %s", crd.Text("spec.scope"), crd.Text("spec.names"))
	}
	legacy := l.Apply(`{apiVersion: %s, kind: ProviderInterface, metadata: {name: %s}, spec: {description: old, clusterIdentityKinds: [Old]}}`, api, harness.Unique("old"))
	l.WaitField(providerInterfaces.Named("", legacy.GetName()), "spec.clusterIdentityKinds.0", "Old")

	for field, paths := range map[string]string{
		"nameFieldPath":      "nameFieldPath: .spec.name",
		"namespaceFieldPath": "nameFieldPath: spec.name, namespaceFieldPath: .spec.namespace",
	} {
		err := l.TryApply(`{apiVersion: %s, kind: ProviderInterface, metadata: {name: dotted}, spec: {clusterIdentities: [{group: a.example.com, version: v1, kind: A,
  references: [{group: "", version: v1, kind: Secret, %s}]}]}}`, api, paths)
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%v: want a refusal that names %s, got %v", paths, field, err)
		}
	}
}

func TestRegionThatStopsServingProviderInterfaceKeepsItsCopies(t *testing.T) {
	l := setUp(t)
	region, name, crd := harness.Own(t), harness.Unique("upgraded"), l.Get(kube.CRD.Named("", "providerinterfaces.k0rdent.mirantis.com"))
	region.Apply(crd.Ref().New(map[string]any{"spec": crd.Object["spec"]}).String())
	region.InstallCRDs(azureIdentities)
	region.Apply(file(t, "../../deploy/examples/providerinterface/provider.yaml"))
	l.addRegion(name, region.Kubeconfig())
	secret := l.secret()
	identity := l.azure(secret)
	source := l.credential(identity, name)
	l.waitReady(source)
	copies := []kube.Object{region.Get(identity), region.Get(secret)}

	region.Serve(crd, "v1beta2", "v1beta2")
	l.waitUnready(source, "is not served as "+api)
	region.Unchanged(copies...)
	region.Serve(crd, "v1beta2", "v1beta1", "v1beta2")
	l.waitReady(source)
	l.Delete(source)
	l.WaitGone(source)
}
