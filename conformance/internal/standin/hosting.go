package standin

import (
	"cmp"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenon/tenon/conformance/internal/kcp"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// CertManager stands in for cert-manager. Every Issuer is Ready, and signs with a new authority.
func CertManager() Controller {
	return Controller{
		Name: "cert-manager",
		CRDs: []kube.Kind{kube.Issuer, kube.Certificate},
		reconcilers: map[kube.Kind]func(pass) error{
			kube.Issuer: func(p pass) error {
				return p.setStatus(fields{"conditions": []metav1.Condition{p.condition("Ready", metav1.ConditionTrue, "IsReady", "")}})
			},
			kube.Certificate: certificate,
		},
		dependents: map[kube.Kind][]kube.Kind{kube.Issuer: {kube.Certificate}},
	}
}

func certificate(p pass) error {
	if _, ready := p.sibling(kube.Issuer, p.Text("spec.issuerRef.name"), "Ready"); !ready || holds(p.Object, "Ready") {
		return nil
	}
	ca := local.NewCA(p.GetName())
	if err := p.writeSecret(p.Text("spec.secretName"), tlsData(ca.Cert, ca.Server(texts(p.Field("spec.dnsNames"))...))); err != nil {
		return err
	}
	return p.setStatus(fields{"conditions": []metav1.Condition{p.condition("Ready", metav1.ConditionTrue, "Ready", "the certificate is issued")}})
}

func tlsData(ca []byte, pair local.KeyPair) map[string][]byte {
	return map[string][]byte{"ca.crt": ca, "tls.crt": pair.Cert, "tls.key": pair.Key}
}

func texts(list gjson.Result) (all []string) {
	for _, item := range list.Array() {
		all = append(all, item.Str)
	}
	return all
}

// EtcdDruid stands in for etcd-druid, which takes up an edit only when an annotation tells it to.
func EtcdDruid() Controller {
	const operation = "druid.gardener.cloud/operation"
	return Controller{
		Name: "etcd-druid",
		CRDs: []kube.Kind{kube.Etcd},
		reconcilers: map[kube.Kind]func(pass) error{kube.Etcd: func(p pass) error {
			asked := p.GetAnnotations()[operation] == "reconcile"
			if observed := p.Field("status.observedGeneration").Int(); observed == 0 || asked && observed != p.GetGeneration() {
				replicas := p.Field("spec.replicas").Int()
				return p.setStatus(fields{"ready": true, "observedGeneration": p.GetGeneration(), "replicas": replicas, "readyReplicas": replicas})
			}
			if !asked {
				return nil
			}
			_, err := p.client.Ensure(p.ctx, p.Object, fields{"metadata": fields{"annotations": fields{operation: nil}}})
			return err
		}},
	}
}

// KCPOperator stands in for kcp-operator. It starts no kcp: each Kubeconfig gets
// the server and credentials that issue returns, such as kcp.Server.As.
func KCPOperator(issue Issuer) Controller {
	afterRoot := func(p pass) error {
		if _, ready := p.sibling(kube.RootShard, p.Text("spec.rootShard.ref.name"), "Available"); !ready {
			return p.setStatus(fields{"phase": "Provisioning"})
		}
		return setAvailable(p, "Running")
	}
	return Controller{
		Name: "kcp-operator",
		CRDs: []kube.Kind{kube.RootShard, kube.Shard, kube.FrontProxy, kube.CacheServer, kube.Kubeconfig},
		reconcilers: map[kube.Kind]func(pass) error{
			kube.RootShard: func(p pass) error { return rootShard(p, issue) },
			kube.Shard:     afterRoot, kube.FrontProxy: afterRoot,
			kube.Kubeconfig: func(p pass) error { return kubeconfig(p, issue) },
		},
		dependents: map[kube.Kind][]kube.Kind{
			kube.RootShard: {kube.Shard, kube.FrontProxy, kube.Kubeconfig}, kube.Shard: {kube.Kubeconfig}, kube.FrontProxy: {kube.Kubeconfig},
		},
	}
}

// Issuer returns a client that acts as a user of kcp.
type Issuer func(user string, groups ...string) (*kube.Client, error)

func setAvailable(p pass, phase string) error {
	return p.setStatus(fields{"phase": phase, "conditions": []metav1.Condition{p.condition("Available", metav1.ConditionTrue, "Ready", "")}})
}

func rootShard(p pass, issue Issuer) error {
	if !p.Field("status.phase").Exists() {
		client, err := issue("nobody")
		if err != nil {
			return err
		}
		for _, suffix := range []string{"-ca", "-server-ca", "-client-ca", "-requestheader-client-ca", "-service-account-ca"} {
			if err := p.writeSecret(p.GetName()+suffix, map[string][]byte{"ca.crt": client.Config.CAData, "tls.crt": client.Config.CAData}); err != nil {
				return err
			}
		}
	}
	return setAvailable(p, "Running")
}

func kubeconfig(p pass, issue Issuer) error {
	if holds(p.Object, "Available") {
		return bindRoles(p, issue)
	}
	if p.Text("status.phase") != "Ready" {
		return p.setStatus(fields{"phase": "Ready"}) // As kcp-operator does: before the Secret exists.
	}
	for field, kind := range map[string]kube.Kind{"frontProxyRef": kube.FrontProxy, "rootShardRef": kube.RootShard, "shardRef": kube.Shard} {
		if name := p.Text("spec.target." + field + ".name"); name != "" {
			if _, ready := p.sibling(kind, name, "Available"); !ready {
				return nil
			}
		}
	}
	user, err := issue(p.Text("spec.username"), texts(p.Field("spec.groups"))...)
	if err == nil {
		user, err = kcp.In(user, cmp.Or(p.Text("spec.targetWorkspace"), "root"))
	}
	if err != nil {
		return err
	}
	config, err := clientcmd.Load(user.Kubeconfig())
	if err != nil {
		return err
	}
	config.Clusters["base"], config.Contexts["base"] = config.Clusters["default"].DeepCopy(), config.Contexts["default"].DeepCopy()
	config.Clusters["base"].Server, config.Contexts["base"].Cluster = kcp.BaseURL(user), "base"
	text, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	if err := p.writeSecret("kubeconfig-cert-"+p.GetName(), tlsData(user.Config.CAData, local.KeyPair{Cert: user.Config.CertData, Key: user.Config.KeyData})); err != nil {
		return err
	}
	if err := p.writeSecret(p.Text("spec.secretRef.name"), map[string][]byte{"kubeconfig": text}); err != nil {
		return err
	}
	return setAvailable(p, "Ready")
}

// bindRoles gives a Kubeconfig's user its ClusterRoles, once the workspace exists.
func bindRoles(p pass, issue Issuer) error {
	bindings := p.Field("spec.authorization.clusterRoleBindings")
	if !bindings.Exists() {
		return nil
	}
	admin, err := issue(kcp.OwnUser, kcp.AdminGroup)
	if err == nil {
		admin, err = kcp.In(admin, cmp.Or(bindings.Get("cluster").Str, p.Text("spec.targetWorkspace"), "root"))
	}
	if err != nil {
		return err
	}
	for _, role := range texts(bindings.Get("clusterRoles")) {
		if err := admin.ApplyObject(p.ctx, kube.ClusterRoleBinding.Named("", string(p.GetUID())+":"+role).New(fields{
			"roleRef":  fields{"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
			"subjects": []fields{{"kind": "User", "name": p.Text("spec.username")}},
		})); err != nil {
			return err
		}
	}
	return nil
}
