package standin_test

import (
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/standin"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestFluxFollowsTheSource(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	flux, ns := c.StandIn(standin.Flux()), c.Namespace()
	source := c.Apply(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: a, namespace: %s},
  spec: {interval: 1m, url: "oci://example.com/a", ref: {tag: 1.0.0}}}`, ns)
	release := c.Apply(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: a, namespace: %s},
  spec: {interval: 5m, chartRef: {kind: OCIRepository, name: a}}}`, ns)
	digest := c.WaitCondition(release, "Ready", "True", "InstallSucceeded").Text("status.lastAttemptedRevisionDigest")
	if got := c.Get(source).Text("status.artifact.revision"); got != "1.0.0@"+digest {
		t.Errorf("the source has %s and the release %s", got, digest)
	}

	c.Patch(source, "spec: {ref: {tag: missing}}")
	c.WaitCondition(source, "Ready", "False")
	resume := flux.Hold(release)
	c.Patch(source, "spec: {ref: {tag: 2.0.0-fail}}")
	c.WaitCondition(source, "Ready", "True")
	if stale := c.Get(release); stale.Condition("Ready").Status != "True" || stale.Text("status.lastAttemptedRevisionDigest") != digest {
		t.Errorf("a held release changed: %s", stale)
	}
	resume()
	c.WaitCondition(release, "Ready", "False", "UpgradeFailed", "2.0.0-fail")

	c.Apply(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: a, namespace: %s}, spec: {url: "https://example.com"}}`, ns)
	c.Patch(release, "spec: {chartRef: null, chart: {spec: {chart: a, version: 3.0.0, sourceRef: {kind: HelmRepository, name: a}}}}")
	c.WaitCondition(release, "Ready", "True", "3.0.0")

	resume = flux.Hold(release)
	c.Delete(release)
	c.Get(release)
	resume()
	c.WaitGone(release)
}

func TestOCMResolvesAChart(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	c.StandIn(standin.OCM())
	ns := c.Namespace()
	resource := c.Apply(`
{apiVersion: delivery.ocm.software/v1alpha1, kind: Repository, metadata: {name: a, namespace: %[1]s},
  spec: {interval: 1m, repositorySpec: {type: OCIRegistry, baseUrl: example.com, subPath: charts}}}
---
{apiVersion: delivery.ocm.software/v1alpha1, kind: Component, metadata: {name: a, namespace: %[1]s},
  spec: {interval: 1m, component: example.com/app, semver: 1.2.3, repositoryRef: {name: a}}}
---
{apiVersion: delivery.ocm.software/v1alpha1, kind: Resource, metadata: {name: a, namespace: %[1]s},
  spec: {componentRef: {name: a}, resource: {byReference: {resource: {name: chart}}}}}`, ns)
	if got := c.WaitCondition(resource, "Ready", "True").Text("status.resource.access.imageReference"); !strings.HasPrefix(got, "example.com/charts/app:1.2.3@sha256:") {
		t.Errorf("resolved %s", got)
	}
	component := kube.OCMComponent.Named(ns, "a")
	c.WaitCondition(c.Patch(component, "spec: {semver: 1.0.0}"), "Ready", "False", "downgrade")
	c.WaitCondition(c.Patch(component, "spec: {semver: 2.0.0-fail}"), "Ready", "False", "no version")
	c.Patch(component, "spec: {semver: 2.0.0}")
	c.WaitField(resource, "status.component.version", "2.0.0")
}

func TestWorkloadsFinishOrFail(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	c.StandIn(standin.Workloads())
	ns := c.Namespace()
	for image, want := range map[string][2]string{"good": {"Complete", "True"}, "fail": {"Failed", "False"}} {
		job := c.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: %[1]s, namespace: %[2]s},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: %[1]s}]}}}}`, image, ns)
		deployment := c.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: %[2]s},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: %[1]s}]}}}}`, image, ns)
		c.WaitCondition(job, want[0], "True")
		c.WaitCondition(deployment, "Available", want[1])
	}
}

func TestCertificateGetsItsSecret(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	c.StandIn(standin.CertManager())
	ns := c.Namespace()
	c.WaitCondition(c.Apply(`
{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: a, namespace: %[1]s}, spec: {selfSigned: {}}}
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: a, namespace: %[1]s}, spec: {secretName: b, issuerRef: {name: a}, dnsNames: [a]}}`, ns), "Ready", "True")
	if ca := c.Get(kube.Secret.Named(ns, "b")).SecretValue("ca.crt"); !strings.Contains(ca, "CERTIFICATE") {
		t.Errorf("ca.crt is %q", ca)
	}
}

func TestEtcdTakesUpAnEditWhenAnnotated(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	c.StandIn(standin.EtcdDruid())
	etcd := c.Apply(`{apiVersion: druid.gardener.cloud/v1alpha1, kind: Etcd, metadata: {name: a, namespace: %s},
  spec: {replicas: 1, labels: {a: b}, etcd: {}, backup: {}}}`, c.Namespace())
	c.WaitField(etcd, "status.ready", true)
	c.Patch(etcd, "{spec: {replicas: 3}, metadata: {annotations: {druid.gardener.cloud/operation: reconcile}}}")
	c.WaitField(etcd, "status.readyReplicas", 3)
	c.WaitField(etcd, "metadata.annotations", "")
}

func TestKubeconfigLeadsToKCP(t *testing.T) {
	t.Parallel()
	c, k := harness.Shared(t), harness.SharedKCP(t)
	c.StandIn(k.Operator())
	ns := c.Namespace()
	c.WaitCondition(c.Apply(`
{apiVersion: operator.kcp.io/v1alpha1, kind: RootShard, metadata: {name: root, namespace: %[1]s},
  spec: {external: {hostname: localhost, port: 8443}, etcd: {endpoints: [a]}, cache: {embedded: {enabled: true}}, certificates: {issuerRef: {name: a}}}}
---
{apiVersion: operator.kcp.io/v1alpha1, kind: FrontProxy, metadata: {name: a, namespace: %[1]s}, spec: {rootShard: {ref: {name: root}}}}
---
{apiVersion: operator.kcp.io/v1alpha1, kind: Kubeconfig, metadata: {name: a, namespace: %[1]s},
  spec: {username: a, validity: 1h, secretRef: {name: b}, target: {frontProxyRef: {name: a}},
    authorization: {clusterRoleBindings: {cluster: root, clusterRoles: [cluster-admin]}}}}`, ns), "Available", "True")
	c.Get(kube.Secret.Named(ns, "root-server-ca"))
	c.Get(kube.Secret.Named(ns, "kubeconfig-cert-a"))
	root := harness.Connect(t, c.Get(kube.Secret.Named(ns, "b")).SecretValue("kubeconfig"))
	root.WaitExists(kube.WorkspaceType.Named("", "universal"))
}
