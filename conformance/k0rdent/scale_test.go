package k0rdent_test

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

func TestOneRuleOverAThousandNamespacesSettles(t *testing.T) {
	const namespaces = 1000
	t.Parallel()
	l := landscape{Cluster: harness.Own(t), t: t}
	host := l.StartHost(hostOptions)
	l.Apply(kube.Namespace.Named("", system).New(nil).String())
	l.Apply(file(t, "../../deploy/examples/providerinterface/provider.yaml"))
	secret := l.secret()
	source := l.credential(secret, "")

	ctx := harness.Context(t)
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range namespaces {
		creating.Go(func() error {
			namespace := kube.Namespace.Named("", fmt.Sprint("team-", i)).New(nil)
			namespace.SetLabels(map[string]string{"cloud": "shared"})
			return l.Client.Raw.Create(ctx, namespace.Unstructured)
		})
	}
	harness.Check(t, creating.Wait())
	l.Apply(`{apiVersion: %s, kind: AccessManagement, metadata: {name: kcm}, spec: {accessRules: [{targetNamespaces: {stringSelector: cloud=shared}, credentials: [%s]}]}}`, api, source.Name)

	// One at a time: listing them all again and again would slow the server, and each wait has its own limit.
	l.WaitField(access, "status.current.#", 1)
	for i := range namespaces {
		l.WaitField(in(fmt.Sprint("team-", i), source), "status.ready", true)
	}
	copies := 0
	for _, o := range l.List(kube.Secret, "") {
		if o.GetNamespace() != system && o.SecretValue("key") == password(secret.Name) {
			copies++
		}
	}
	if copies != namespaces {
		t.Fatalf("got %d copies, want %d", copies, namespaces)
	}

	host.NoWrites(func() {
		host.Restart()
		harness.Eventually(t, func() error {
			if passes := host.Metric("tenon_passes_total"); passes < namespaces {
				return fmt.Errorf("only %v passes since the restart", passes)
			}
			return nil
		})
	})
}
