package bootstrap_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

func TestMeshThenProvider(t *testing.T) {
	t.Parallel()
	p := newPlatform(t)
	example, err := os.ReadFile(filepath.Join(local.Root(), "deploy", "examples", "bootstrap", "platformmesh.yaml"))
	harness.Check(t, err)
	p.Apply(string(example) + "---" + managedProvider)

	p.then("both reach Ready", bothReachReady)
	p.then("the exports have open schemas and this kcp's identity hash", exportsArePublished)
	p.then("an account directly under orgs is refused", accountNeedsAnOrg)
	p.then("a deleted WorkspaceType comes back", deletedTypeComesBack)
	p.then("a second pass writes nothing", secondPassWritesNothing)
	p.then("operators' kubeconfigs reach what they should", kubeconfigsWork)
	p.then("spec.wait is the last gate", waitIsTheLastGate)
	p.then("an Etcd takes up an edit", etcdTakesUpAnEdit)
	p.then("an extra workspace shows its real phase, and outlives its entry", extraWorkspace)
}

// shardedMesh sets what the example leaves out, so that upstream's CRDs see every field.
const shardedMesh = `
apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata: {name: platform-mesh, namespace: platform-mesh-system}
spec:
  ocm: {repo: {name: platform-mesh}}
  featureToggles: [{name: anything}]
  values:
    services:
      portal: {enabled: true}
      infra:
        values:
          kcp:
            image: {repository: registry.example.com/kcp, tag: v0.32.3}
            shards: [{name: east, hostname: east.example.com}, {name: west}]
            rootShard: {hostname: root.example.com, resources: {limits: {cpu: 2, memory: 2Gi}}}
            frontProxy: {clusterIP: 10.96.0.100}
            certificates: {caSecretRef: {name: corporate-ca}}
            oidc: {enabled: true, issuerUrl: "https://{{ .baseDomain }}/realm", clientID: kcp, caFileRef: {name: ca, key: tls.crt}}
            etcd:
              image: {repository: registry.example.com/etcd, tag: v1}
              backup:
                compression: {enabled: true, policy: gzip}
                leaderElection: {reelectionPeriod: 5s}
                store: {prefix: kcp, container: backups, provider: S3, secretRef: {name: s3}}
`

func TestProviderThenShardedMesh(t *testing.T) {
	t.Parallel()
	p := newPlatform(t, meshKind, providerKind)
	p.Apply(managedProvider)
	p.WaitField(provider, "status.phase", "WaitingForPlatformMesh")
	p.supply(ownersSchemas(t))
	release := p.operator.Hold(kube.Shard.Named(namespace, "west"))
	p.Apply(shardedMesh)

	p.then("a Shard that is not Available is awaited", func(p platform) {
		p.WaitCondition(kube.Shard.Named(namespace, "east"), "Available", "True")
		p.WaitCondition(mesh, "DeploymentSubroutine", "False", "Stopped", "Shard "+namespace+"/west")
		p.WaitCondition(mesh, "KcpsetupSubroutine", "Unknown")
		release()
	})
	p.then("both reach Ready", bothReachReady)
	p.then("a second pass writes nothing", secondPassWritesNothing)
	p.then("the owner's schemas are served, and a changed one gets a new name", suppliedSchemas)
	p.then("a Shard and its Etcd go only when the owner says so", shardOutlivesItsEntry)
	p.then("so does everything when the PlatformMesh is deleted", deletionWaitsForTheOwner)
}

func bothReachReady(p platform) {
	live := p.waitReady(mesh)
	p.waitReady(provider)
	for _, step := range []string{"Deployment", "Kcpsetup", "Providersecret", "Wait"} {
		p.WaitCondition(mesh, step+"Subroutine", "True", "Complete")
	}
	p.equal("workspaces", live.Text(`status.kcpWorkspaces.#(phase=="Ready")#.name`), `["root:platform-mesh-system","root:orgs","root:providers","root:providers:system"]`)

	// With TENON_UPSTREAM_CRDS, an unknown field is a 400 too.
	for _, write := range slices.Concat(p.host.Proxy.Writes(), p.kcp.Writes()) {
		if write.Status == http.StatusBadRequest || write.Status == http.StatusUnprocessableEntity || write.Cluster == "system:admin" {
			p.t.Errorf("the host sent %s", write)
		}
	}
}

func exportsArePublished(p platform) {
	identity := p.in("root").Get(kube.APIExport.Named("", "tenancy.kcp.io")).Text("status.identityHash")
	export := p.in(system).Get(coreExport)
	p.equal("identity hashes", export.Text(`spec.permissionClaims.#(group=="tenancy.kcp.io")#.identityHash`), fmt.Sprintf(`[%[1]q,%[1]q]`, identity))
	p.equal("open schemas", export.Text(`spec.resources.#(schema%"tenon-open-*")#|#`), "8")
	account := p.in("root:orgs").Apply(`{apiVersion: core.platform-mesh.io/v1alpha1, kind: Account, metadata: {name: a}, spec: {anything: goes}}`)
	p.equal("an Account's field", account.Text("spec.anything"), "goes")

	err := p.in("root:providers:system").TryApply(`{apiVersion: providers.platform-mesh.io/v1alpha1, kind: Provider, metadata: {name: a}, spec: {hostOverride: nonsense}}`)
	if !apierrors.IsInvalid(err) {
		p.t.Errorf("Provider's schema should refuse a hostOverride that is no URL, got %v", err)
	}
}

func accountNeedsAnOrg(p platform) {
	err := p.in("root:orgs").TryApply(`{apiVersion: tenancy.kcp.io/v1alpha1, kind: Workspace, metadata: {name: a}, spec: {type: {name: account, path: root}}}`)
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "root:account does not allow a parent of type root:orgs") {
		p.t.Errorf("got %v", err)
	}
}

func deletedTypeComesBack(p platform) {
	root := p.in("root")
	before := root.Get(kube.WorkspaceType.Named("", "account"))
	root.Delete(before)
	after := root.Wait(before, func(o kube.Object) error {
		if o.GetUID() == before.GetUID() {
			return fmt.Errorf("%s is not deleted yet", o.Ref())
		}
		return nil
	})
	p.equal("spec", after.Text("spec"), before.Text("spec"))
	p.waitReady(mesh)
}

func secondPassWritesNothing(p platform) {
	// Every plugin has settled once it has nothing to do and says Ready.
	p.waitReady(mesh)
	p.waitReady(provider)
	p.host.NoWrites(func() {
		p.host.Restart()
		for _, plugin := range []string{"bootstrap", "managedprovider", "provider"} {
			harness.Eventually(p.t, func() error {
				if p.host.Metric("tenon_passes_total", `plugin="`+plugin+`"`) == 0 {
					return fmt.Errorf("%s has not run", plugin)
				}
				return nil
			})
		}
	}, p.kcp)
}

func kubeconfigsWork(p platform) {
	p.Patch(mesh, `spec: {kcp: {extraProviderConnections: [
  {secret: scoped, namespace: apps, path: %[1]q, apiExportName: core.platform-mesh.io},
  {secret: virtual, path: %[1]q, endpointSliceName: core.platform-mesh.io}]}}`, system)
	p.waitReady(mesh)
	kubeconfig := func(namespace, name string) string {
		return p.Get(kube.Secret.Named(namespace, name)).SecretValue("kubeconfig")
	}
	harness.Connect(p.t, kubeconfig(namespace, "account-operator-kubeconfig")).Get(coreExport)

	accounts := kube.Kind{APIVersion: "core.platform-mesh.io/v1alpha1", Kind: "Account"}
	scoped := harness.Connect(p.t, kubeconfig("apps", "scoped")).Client
	virtual := harness.Connect(p.t, strings.Replace(kubeconfig(namespace, "virtual"), "/core.platform-mesh.io\n", "/core.platform-mesh.io/clusters/*\n", 1)).Client
	for _, client := range []*kube.Client{scoped, virtual} {
		harness.Eventually(p.t, func() error {
			_, err := client.List(harness.Context(p.t), accounts, "")
			return err
		})
	}
	if _, err := scoped.List(harness.Context(p.t), kube.ConfigMap, ""); !apierrors.IsForbidden(err) {
		p.t.Errorf("the export claims no ConfigMaps, and listing them gave %v", err)
	}

	p.Patch(mesh, `spec: {kcp: {extraProviderConnections: null}}`)
	p.WaitGone(kube.Secret.Named("apps", "scoped"))
	p.in(system).WaitGone(kube.ClusterRole.Named("", "platform-mesh:scoped.apps"))
}

func waitIsTheLastGate(p platform) {
	late := kube.Shard.Named(namespace, "late")
	release := p.operator.Hold(late)
	p.Patch(mesh, `spec: {wait: {resourceTypes: [{group: operator.kcp.io, version: v1alpha1, kind: Shard, name: late, conditionType: Available}]}}`)
	p.WaitCondition(mesh, "WaitSubroutine", "False", "late: not found")
	p.Apply(`{apiVersion: operator.kcp.io/v1alpha1, kind: Shard, metadata: {name: late, namespace: %s, labels: {a: b}},
  spec: {rootShard: {ref: {name: root}}, etcd: {endpoints: [unused]}}}`, namespace)
	p.Patch(mesh, `spec: {wait: {resourceTypes: [{group: operator.kcp.io, version: v1alpha1, kind: Shard, matchLabels: {a: b}, conditionType: Available}]}}`)
	p.WaitCondition(mesh, "Ready", "False", "late: not Available yet")
	release()
	p.waitReady(mesh)
}

func etcdTakesUpAnEdit(p platform) {
	p.setValues(`{etcd: {quota: lots}}`)
	p.WaitCondition(mesh, "Ready", "False", "kcp.etcd.quota")
	p.setValues(`{etcd: {quota: 16Gi}}`)
	p.waitReady(mesh)
	etcd := p.Get(kube.Etcd.Named(namespace, "etcd-kcp"))
	p.equal("quota and generation", etcd.Text("[spec.etcd.quota,status.observedGeneration]"), `["16Gi",2]`)
}

func extraWorkspace(p platform) {
	acme := kube.Workspace.Named("", "acme")
	p.Patch(mesh, `spec: {kcp: {
  extraWorkspaces: [{path: "root:orgs:acme", type: {name: org, path: root}}],
  extraDefaultAPIBindings: [{workspaceTypePath: "root:account", export: tools.example.com, path: "root:orgs:acme"}]}}`)
	p.WaitCondition(mesh, "KcpsetupSubroutine", "False", "is Initializing", "[root:security]")
	p.WaitField(mesh, `status.kcpWorkspaces.#(name=="root:orgs:acme").phase`, "Initializing")
	p.WaitCondition(mesh, "ProvidersecretSubroutine", "True")
	p.in("root").WaitField(kube.WorkspaceType.Named("", "account"), "spec.defaultAPIBindings.3.export", "tools.example.com")

	p.Patch(mesh, `spec: {kcp: {extraWorkspaces: null}}`)
	p.WaitCondition(mesh, "Ready", "False", "Held", "Workspace acme")
	if p.in("root:orgs").Get(acme).Deleting() {
		p.t.Error("an edit deleted the workspace")
	}
}

func suppliedSchemas(p platform) {
	inside := p.in(system)
	served := inside.Get(coreExport).Text("spec.resources.#.schema")
	for _, text := range ownersSchemas(p.t) {
		parsed, err := kube.Parse(text)
		harness.Check(p.t, err)
		name := parsed[0].GetName()
		_, resource, _ := strings.Cut(name, ".")
		if strings.Contains(served, "."+resource+`"`) && !strings.Contains(served, `"`+name+`"`) {
			p.t.Errorf("the export has %s, without %s", served, name)
		}
	}

	const stores = `spec.resources.#(name=="stores").schema`
	p.supply(map[string]string{"stores.yaml": storeSchema("first")})
	inside.WaitField(coreExport, stores, "v1.stores.core.platform-mesh.io")
	p.supply(map[string]string{"stores.yaml": storeSchema("second")})
	inside.Wait(coreExport, func(export kube.Object) error {
		schema := inside.Get(kube.APIResourceSchema.Named("", export.Text(stores)))
		if got := schema.Text("spec.versions.0.schema.description"); got != "second" {
			return fmt.Errorf("%s is the %s", schema.Ref(), got)
		}
		return nil
	})
	p.waitReady(mesh)
}

func shardOutlivesItsEntry(p platform) {
	p.setValues(`{shards: [{name: east, hostname: east.example.com}]}`)
	for _, held := range []kube.Ref{kube.Shard.Named(namespace, "west"), kube.Etcd.Named(namespace, "etcd-kcp-west")} {
		p.WaitCondition(mesh, "Ready", "False", "Held", held.String())
		p.Patch(held, `metadata: {annotations: {tenon.dev/allow-delete: "true"}}`)
		p.WaitGone(held)
	}
	p.waitReady(mesh)
}

func deletionWaitsForTheOwner(p platform) {
	p.Delete(provider)
	p.WaitGone(provider)
	p.host.Proxy.Reset()
	p.kcp.Reset()
	p.Delete(mesh)
	p.WaitCondition(mesh, "Ready", "False", "Held", "tenon.dev/allow-delete")
	for _, write := range slices.Concat(p.host.Proxy.Writes(), p.kcp.Writes()) {
		if write.Method == http.MethodDelete {
			p.t.Errorf("the host sent %s", write)
		}
	}

	p.Patch(mesh, `metadata: {annotations: {tenon.dev/allow-delete: "true"}}`)
	p.WaitGone(mesh)
	left := slices.Concat(p.in("root").List(kube.Workspace, ""), p.List(kube.Etcd, ""), p.List(kube.RootShard, ""), p.List(kube.Shard, ""), p.List(kube.Kubeconfig, ""))
	for _, o := range left {
		p.t.Errorf("%s is left", o.Ref())
	}
}
