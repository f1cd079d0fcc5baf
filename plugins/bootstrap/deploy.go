package main

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/tenon/tenon/sdk"
)

const (
	rootShardName      = "root"
	selfSignedIssuer   = "selfsigned"
	webhookIssuer      = "rebac-authz-webhook-issuer"
	webhookCertificate = "rebac-authz-webhook-cert"
	adminKubeconfig    = "kubeconfig-kcp-admin"
	adminGroup         = "system:kcp:admin"
	kubeconfigKey      = "kubeconfig"
)

// deploy runs kcp on the hosting cluster.
func (in *installation) deploy() error {
	sharded, err := in.sharded()
	if err != nil {
		return err
	}
	if err := in.checkRootEtcd(); err != nil {
		return err
	}
	if err := in.deployPrerequisites(sharded); err != nil {
		return err
	}
	if err := in.c.Await(in.declareDependencies(sharded)...); err != nil {
		return err
	}
	if err := in.c.Await(in.declareServers(sharded)...); err != nil {
		return err
	}
	admin := in.kubeconfig("kcp-admin", adminKubeconfig)
	admin.Groups = []string{adminGroup}
	return in.c.Await(declare(in, kubeconfigs, adminKubeconfig, admin, "Available"), in.secretWith(adminKubeconfig, kubeconfigKey))
}

// sharded also holds while a Shard that the values no longer list is still
// there, since that needs the CacheServer.
func (in *installation) sharded() (bool, error) {
	if len(in.kcp.Shards) > 0 {
		return true, nil
	}
	left, err := in.existing(shards)
	return len(left) > 0, err
}

// checkRootEtcd keeps an edit from moving a running kcp onto an empty Etcd.
func (in *installation) checkRootEtcd() error {
	if in.mesh.Annotations["tenon.dev/allow-delete"] == "true" {
		return nil
	}
	const remedy = "annotate this PlatformMesh with tenon.dev/allow-delete=true"
	made, err := in.existing(rootShards)
	if err != nil {
		return err
	}
	for _, root := range made {
		if root.Namespace != in.kcp.Namespace {
			return invalid("kcp.namespace: kcp keeps its data in %s; to start empty in %q, %s", root.Namespace, in.kcp.Namespace, remedy)
		}
	}
	root, err := rootShards.Named(in.kcp.Namespace, rootShardName).Get(in.c)
	if err != nil || root == nil || len(root.Spec.Etcd.Endpoints) == 0 {
		return err
	}
	if used := root.Spec.Etcd.Endpoints[0]; !strings.Contains(used, "//"+in.kcp.Etcd.Name+"-client.") {
		return invalid("kcp.etcd.name: kcp keeps its data at %s; to start empty on %q, %s", used, in.kcp.Etcd.Name, remedy)
	}
	return nil
}

// existing are the shards of that kind that earlier passes made.
func (in *installation) existing(kind sdk.Kind[object[shardSpec]]) (found []*sdk.Object, err error) {
	recorded, err := in.c.Inventory()
	for _, ref := range recorded {
		if ref.Kind != kind.Kind {
			continue
		}
		live, err := ref.Get(in.c)
		if err != nil {
			return nil, err
		}
		if live != nil {
			found = append(found, live)
		}
	}
	return found, err
}

// makesIssuer also holds when the values name the Issuer that was made here,
// which would otherwise be pruned from under kcp.
func (in *installation) makesIssuer() (bool, error) {
	given := in.kcp.Certificates
	if given.IssuerRef == ownIssuer(selfSignedIssuer) {
		return issuers.Named(in.kcp.Namespace, selfSignedIssuer).Ours(in.c)
	}
	return given.IssuerRef.Name == "" && given.CASecretRef.Name == "", nil
}

// deployPrerequisites is the first wave: certificates and storage.
func (in *installation) deployPrerequisites(sharded bool) error {
	in.ensureNamespace(in.kcp.Namespace)
	var wave []sdk.Awaitable
	selfSigned, err := in.makesIssuer()
	if err != nil {
		return err
	}
	if selfSigned {
		wave = append(wave, declare(in, issuers, selfSignedIssuer, issuerSpec{}, "Ready"))
	}
	if in.kcp.Webhook.Enabled {
		server, err := url.Parse(in.kcp.Webhook.Server)
		if err != nil {
			return invalid("kcp.webhook.server: %v", err)
		}
		certificate := certificateSpec{SecretName: webhookCertificate, IssuerRef: ownIssuer(webhookIssuer), DNSNames: []string{server.Hostname()}}
		if _, err := netip.ParseAddr(server.Hostname()); err == nil {
			certificate.IPAddresses, certificate.DNSNames = certificate.DNSNames, nil
		}
		wave = append(wave,
			declare(in, issuers, webhookIssuer, issuerSpec{}, "Ready"),
			declare(in, signedCertificates, webhookCertificate, certificate, "").Exists(),
			in.secretWith(webhookCertificate, "ca.crt"))
	}

	names := []etcdName{in.kcp.Etcd.etcdName}
	if sharded {
		names = append(names, in.kcp.CacheServer.Etcd)
	}
	for _, shard := range in.kcp.Shards {
		names = append(names, in.shardEtcd(shard.Name))
	}
	for _, name := range names {
		etcd, err := in.declareEtcd(name)
		if err != nil {
			return err
		}
		wave = append(wave, etcd)
	}
	return in.c.Await(wave...)
}

// declareDependencies is what shards need in order to start.
func (in *installation) declareDependencies(sharded bool) (wave []sdk.Awaitable) {
	if hook := in.kcp.Webhook; hook.Enabled {
		authority := sdk.Secrets.Named(in.kcp.Namespace, webhookCertificate).Key("ca.crt")
		wave = append(wave, in.declareKubeconfigSecret(in.kcp.Namespace, hook.AuthorizationWebhookSecretName, sdk.Kubeconfig{
			ContextName: "webhook", ClusterName: "webhook",
			Cluster: sdk.Map{"server": hook.Server, "certificate-authority-data": sdk.Base64(authority)},
		}))
	}
	if sharded {
		cache := cacheServerSpec{Image: in.kcp.Image, Certificates: in.certificates(), Etcd: in.endpoints(in.kcp.CacheServer.Etcd)}
		// A CacheServer has no status.
		wave = append(wave, declare(in, cacheServers, in.kcp.CacheServer.Name, cache, "").Exists())
	}
	return wave
}

// declareServers is one wave, since kcp's servers call one another as they start.
func (in *installation) declareServers(sharded bool) []sdk.Awaitable {
	toRoot := link{reference{Name: rootShardName}}

	root := in.shard(in.kcp.Etcd.etcdName, in.kcp.RootShard.shardAddress, sharded)
	root.External, root.Certificates = in.kcp.External, in.certificates()
	wave := []sdk.Awaitable{declare(in, rootShards, rootShardName, root, "Available")}

	for _, values := range in.kcp.Shards {
		shard := in.shard(in.shardEtcd(values.Name), values.shardAddress, sharded)
		shard.RootShard = toRoot
		wave = append(wave, declare(in, shards, values.Name, shard, "Available"))
	}

	values := in.kcp.FrontProxy
	proxy := frontProxySpec{server: in.server(values.server), RootShard: toRoot, External: in.kcp.External, AdditionalPathMappings: values.AdditionalPathMappings}
	proxy.ServiceTemplate.Spec = service{Type: "ClusterIP", ClusterIP: values.ClusterIP}
	return append(wave, declare(in, frontProxies, values.Name, proxy, "Available"))
}

func (in *installation) shard(etcd etcdName, at shardAddress, sharded bool) shardSpec {
	spec := shardSpec{server: in.server(in.kcp.RootShard.server), Etcd: in.endpoints(etcd), ShardBaseURL: at.ShardBaseURL}
	if at.ShardBaseURL == "" && at.Hostname != "" {
		spec.ShardBaseURL = fmt.Sprintf("https://%s:%d", at.Hostname, in.kcp.External.Port)
	}
	if hook := in.kcp.Webhook; hook.Enabled {
		spec.Authorization.Webhook = webhook{ConfigSecretName: hook.AuthorizationWebhookSecretName, Version: hook.Version}
	}
	if sharded {
		spec.Cache.Ref.Name = in.kcp.CacheServer.Name
	} else {
		spec.Cache.Embedded.Enabled = true
	}
	return spec
}

// server adds the image and the authentication that all servers share.
func (in *installation) server(own server) server {
	own.Image, own.Auth.ServiceAccount.Enabled = in.kcp.Image, true
	if values := cmp.Or(in.kcp.OIDC, &in.kcp.Auth.OIDC); values.Enabled {
		own.Auth.OIDC = values.oidc
	}
	return own
}

func (in *installation) certificates() certificates {
	switch given := in.kcp.Certificates; {
	case given.CASecretRef.Name != "":
		return certificates{CASecretRef: given.CASecretRef}
	case given.IssuerRef.Name != "":
		return certificates{IssuerRef: given.IssuerRef}
	}
	return certificates{IssuerRef: ownIssuer(selfSignedIssuer)}
}

func ownIssuer(name string) reference {
	return reference{Group: "cert-manager.io", Kind: issuers.Kind, Name: name}
}

func (in *installation) kubeconfig(user, secret string) kubeconfigSpec {
	spec := kubeconfigSpec{Username: user, Validity: "8766h", SecretRef: reference{Name: secret}}
	spec.Target.FrontProxyRef.Name = in.kcp.FrontProxy.Name
	return spec
}

func (in *installation) declareKubeconfigSecret(namespace, name string, kubeconfig sdk.Kubeconfig) sdk.Awaitable {
	return sdk.Secrets.Named(namespace, name).Apply(in.c, sdk.Secret{Data: map[string]sdk.Value{kubeconfigKey: kubeconfig.Value()}})
}

// secretWith awaits a key that another controller fills.
func (in *installation) secretWith(name, key string) sdk.Ref[sdk.Secret] {
	return sdk.Secrets.Named(in.kcp.Namespace, name).Until(func(live *sdk.Secret) string {
		if !live.Keys[key] {
			return "has no " + key + " yet"
		}
		return ""
	})
}

func (in *installation) ensureNamespace(name string) {
	if name != in.mesh.Namespace && !in.namespaces[name] {
		in.namespaces[name] = true
		sdk.Namespaces.Named("", name).Apply(in.c, sdk.Object{}, sdk.IfMissing)
	}
}
