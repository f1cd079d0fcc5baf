package k0rdent_test

import (
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

var (
	azureClusters = kube.Kind{APIVersion: azureIdentities.APIVersion, Kind: "AzureCluster"}
	machines      = kube.Kind{APIVersion: "cluster.x-k8s.io/v1beta1", Kind: "Machine"}
)

func TestClusterDeploymentGetsOnlyOurConditions(t *testing.T) {
	inBothPlaces(t, func(l landscape, region string) {
		tenant, target := l.Namespace(), l.target(region)
		source := l.credential(l.azure(l.secret()), region)
		template := l.Apply(`{apiVersion: %s, kind: ClusterTemplate, metadata: {namespace: %s, name: t}, spec: {helm: {chartRef: {kind: HelmChart, name: c}}}}`, api, tenant)
		l.PatchStatus(template, `status: {valid: true, providers: [bootstrap-k0s, infrastructure-aws]}`)
		deployment := l.Apply(`{apiVersion: %s, kind: ClusterDeployment, metadata: {namespace: %s, name: dev, finalizers: [example.com/owner]}, spec: {template: t, credential: %s}}`,
			api, tenant, source.Name)
		l.PatchStatus(deployment, `status: {observedGeneration: 7, k8sVersion: v1.34.0,
  conditions: [{type: Ready, status: "False", reason: Theirs, message: theirs, lastTransitionTime: "2026-01-01T00:00:00Z"}]}`)
		l.WaitCondition(deployment, "CredentialSupported", "False", "CredentialNotFound")

		l.grant(list(tenant), source)
		l.WaitCondition(deployment, "CredentialSupported", "False", "UnsupportedIdentity", "accepts AWSClusterStaticIdentity, not AzureClusterIdentity")
		l.PatchStatus(template, `status: {providers: [infrastructure-azure]}`)
		l.WaitCondition(deployment, "CredentialSupported", "True")
		l.WaitCondition(deployment, "InfrastructureClusterFound", "False")

		target.InstallCRDs(azureClusters, machines)
		const labelled = `{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, labels: {%s}, finalizers: [%s]}}`
		target.Apply(labelled, azureClusters.APIVersion, azureClusters.Kind, tenant, "another", "helm.toolkit.fluxcd.io/name: prod", "")
		cluster := target.Apply(labelled, azureClusters.APIVersion, azureClusters.Kind, tenant, "infra", "helm.toolkit.fluxcd.io/name: dev", "k0rdent.mirantis.com/cleanup")
		got := l.WaitCondition(deployment, "InfrastructureClusterFound", "True", "AzureCluster "+tenant+"/infra")
		if got.Condition("Ready").Reason != "Theirs" || got.Text("status.conditions.#") != "3" || got.Text("status.observedGeneration") != "7" ||
			got.Text("status.k8sVersion") != "v1.34.0" || len(got.GetFinalizers()) != 1 || len(got.GetAnnotations()) > 0 {
			l.t.Errorf("more than two conditions were written: %s", got)
		}

		machine := target.Apply(labelled, machines.APIVersion, machines.Kind, tenant, harness.Unique("node"), "cluster.x-k8s.io/cluster-name: infra", "")
		l.Delete(deployment)
		l.WaitCondition(deployment, "InfrastructureClusterFound", "True", "1 Machine")
		target.WaitField(cluster, "metadata.finalizers.0", "k0rdent.mirantis.com/cleanup")
		target.Delete(machine)
		target.WaitField(cluster, "metadata.finalizers", "")
	})
}
