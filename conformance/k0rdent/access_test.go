package k0rdent_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// distributed is the annotation on the Credentials that the AccessManagement made.
const distributed = `tenon.dev/owner: "providerinterface AccessManagement.k0rdent.mirantis.com kcm"`

func TestCopiesFollowTheNamespacesThatMatch(t *testing.T) {
	t.Parallel()
	for name, selector := range map[string]string{"selector": "selector: {matchLabels: {cloud: %s}}", "stringSelector": "stringSelector: cloud=%s"} {
		t.Run(name, func(t *testing.T) {
			l := setUp(t)
			secret, first, other := l.secret(), l.Namespace(), l.Namespace()
			source := l.credential(l.azure(secret), "")
			l.grant(fmt.Sprintf(selector, secret.Name), source)
			l.Patch(kube.Namespace.Named("", first), `metadata: {labels: {cloud: %s}}`, secret.Name)
			l.waitReady(in(first, source))

			fresh := l.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {cloud: %s}}}`, harness.Unique("fresh"), secret.Name).GetName()
			l.waitReady(in(fresh, source))
			waitValue(l.Cluster, in(fresh, secret), password(secret.Name))

			l.Patch(kube.Namespace.Named("", first), `metadata: {labels: {cloud: null}}`)
			l.WaitGone(in(first, source))
			if l.Exists(in(first, secret)) || l.Exists(in(other, source)) {
				t.Error("a namespace that does not match has a copy")
			}
		})
	}
}

func TestDistributedCredentialsFollowTheirSource(t *testing.T) {
	l := setUp(t)
	old, next, tenant := l.secret(), l.secret(), l.Namespace()
	source := l.credential(old, east)
	l.grant(list(tenant), source)
	waitValue(l.region, in(tenant, old), password(old.Name))

	l.Patch(source, `spec: {description: moved, identityRef: {name: %s}}`, next.Name)
	l.WaitField(in(tenant, source), "spec.description", "moved")
	waitValue(l.region, in(tenant, next), password(next.Name))
	l.region.WaitGone(in(tenant, old))

	l.Patch(source, `spec: {region: null}`)
	waitValue(l.Cluster, in(tenant, next), password(next.Name))
	l.region.WaitGone(in(tenant, next))

	l.Delete(source)
	l.WaitGone(in(tenant, source))
	l.WaitGone(in(tenant, next))
}

func TestDistributedCredentialWithAnotherRegionIsReplaced(t *testing.T) {
	l := setUp(t)
	secret, tenant := l.secret(), l.Namespace()
	source := l.credential(secret, east)
	// As if the source had been deleted and made again while the host was down.
	stale := l.Apply(credentialText(in(tenant, source), "annotations: {"+distributed+"}", in(tenant, secret), "former")).Ref()
	if err := l.TryApply(credentialText(stale, "", secret, east)); err == nil || !strings.Contains(err.Error(), "immutable") {
		t.Errorf("want the region to be immutable, got %v", err)
	}

	l.grant(list(tenant), source)
	l.WaitField(stale, "spec.region", east)
	waitValue(l.region, in(tenant, secret), password(secret.Name))
}

func TestRemovingARuleRevokesWhileOthersAreInError(t *testing.T) {
	inBothPlaces(t, func(l landscape, region string) {
		secret, leaving, staying, taken := l.secret(), l.Namespace(), l.Namespace(), l.Namespace()
		identity := l.azure(secret)
		source := l.credential(identity, region)
		revoke := l.grant(list(leaving), source)
		l.waitReady(in(leaving, source))

		// A missing source, a malformed selector, a name that no namespace can have, and a conflict.
		l.grant(list(staying), source, credentials.Named(system, harness.Unique("missing")))
		l.grant(`stringSelector: "not a selector"`, source)
		l.grant(list("Not_A_Namespace"), source)
		theirs := l.Apply(credentialText(in(taken, source), "labels: {"+managed+"}", kube.Secret.Named(taken, "theirs"), ""))
		unblock := l.grant(list(taken), source)
		l.waitAccessError("not a selector")
		l.waitAccessError("Not_A_Namespace")
		l.waitReady(in(staying, source))

		revoke()
		unblock()
		l.WaitGone(in(leaving, source))
		target := l.target(region)
		if target.Exists(in(leaving, identity)) || target.Exists(in(leaving, secret)) {
			l.t.Error("a copy outlived its rule")
		}
		l.waitAccessError("not a selector")
		if !target.Exists(in(staying, secret)) || l.Get(theirs).Deleting() {
			l.t.Error("something else went with the rule")
		}
	})
}

func TestTenantsOwnCredentialObtainsNothing(t *testing.T) {
	l := setUp(t)
	private, elsewhere, granted := l.secret(), l.secret(), l.secret()
	tenant, neighbour := l.Namespace(), l.Namespace()
	identity := l.azure(private)
	ungranted, neighbours, ours := l.credential(private, east), l.credential(elsewhere, ""), l.credential(granted, "")
	l.grant(list(neighbour), neighbours)
	l.waitReady(in(neighbour, neighbours))
	// The tenant's own identity names the platform's Secret.
	lure := l.Apply(in(tenant, identity).New(map[string]any{"spec": l.Get(identity).Object["spec"]}).String()).Ref()

	label := "labels: {" + managed + "}"
	marks := label + `, annotations: {tenon.dev/adopt: "true", ` + distributed + "}"
	const noRule = "no access rule grants"
	for _, attempt := range []struct {
		name, metadata  string
		identity        kube.Ref
		region, refusal string
	}{
		{"label", label, in(tenant, private), "", noRule},
		{"region", "", in(tenant, private), east, noRule},
		{"identity", label, identity, "", noRule},
		{"own-identity", label, lure, east, noRule},
		{"marks", marks, in(tenant, private), east, noRule},
		{ungranted.Name, marks, in(tenant, private), east, noRule},
		{neighbours.Name, label, in(tenant, elsewhere), "", noRule},
		{"system-secret", "", private, "", "denied"},
		{"neighbours-secret", "", in(neighbour, elsewhere), "", "denied"},
		{ours.Name, label, in(tenant, private), "", noRule},
	} {
		own := credentials.Named(tenant, attempt.name)
		l.Apply(credentialText(own, attempt.metadata, attempt.identity, attempt.region))
		l.waitUnready(own, attempt.refusal)
	}

	// A grant of the name is no grant of another identity, or of another place.
	l.grant(list(tenant), ours)
	l.waitUnready(in(tenant, ours), "is not that of")
	l.Apply(credentialText(in(tenant, ours), label, in(tenant, granted), east))
	l.waitUnready(in(tenant, ours), "is not that of")

	for _, c := range []*harness.Cluster{l.Cluster, l.region} {
		for _, secret := range c.List(kube.Secret, tenant) {
			t.Errorf("the tenant obtained %s", secret.Ref())
		}
	}

	// What needs no copy works.
	own := l.Apply(credentialText(credentials.Named(tenant, "own"), "", l.ApplySecret(tenant, "own", "key", "mine").Ref(), "")).Ref()
	l.waitReady(own)
}

func TestEditedInventoryDoesNotRedirectARegionsKubeconfig(t *testing.T) {
	l := setUp(t)
	tenant, other := l.Namespace(), l.region.Proxy()
	inventory := fmt.Sprintf(`{"version":1,"objects":[{"target":{"secret":{"namespace":%q,"name":%q,"key":"config"},"server":%q},"apiVersion":"v1","kind":"Secret","names":["a/b"]}]}`,
		system, east, other.Config.Host)
	own := credentials.Named(tenant, "own")
	l.Apply(credentialText(own, "annotations: {tenon.dev/inventory.providerinterface: '"+inventory+"'}", kube.Secret.Named(tenant, "absent"), ""))
	l.waitUnready(own, "may not use the kubeconfig")
}
