package main

import "github.com/tenon/tenon/sdk"

// The kinds of cert-manager and kcp-operator, with the fields that are used here.
var (
	issuers            = sdk.NewKind[object[issuerSpec]]("cert-manager.io/v1", "Issuer")
	signedCertificates = sdk.NewKind[object[certificateSpec]]("cert-manager.io/v1", "Certificate")
	rootShards         = sdk.NewKind[object[shardSpec]](operatorAPI, "RootShard")
	shards             = sdk.NewKind[object[shardSpec]](operatorAPI, "Shard")
	frontProxies       = sdk.NewKind[object[frontProxySpec]](operatorAPI, "FrontProxy")
	cacheServers       = sdk.NewKind[object[cacheServerSpec]](operatorAPI, "CacheServer")
	kubeconfigs        = sdk.NewKind[object[kubeconfigSpec]](operatorAPI, "Kubeconfig")
)

const operatorAPI = "operator.kcp.io/v1alpha1"

type object[Spec any] struct {
	sdk.Meta `json:"metadata,omitzero"`
	Spec     Spec `json:"spec"`
	Status   struct {
		Conditions sdk.Conditions `json:"conditions"`
	} `json:"status,omitzero"`
}

// declare applies an object in kcp's namespace, which is ready once it has the condition.
func declare[Spec any](in *installation, kind sdk.Kind[object[Spec]], name string, spec Spec, condition string) sdk.Ref[object[Spec]] {
	return kind.Named(in.kcp.Namespace, name).Apply(in.c, object[Spec]{Spec: spec}).Until(func(live *object[Spec]) string {
		return live.Status.Conditions.Unmet(condition, live.Generation)
	})
}

type reference struct {
	Group     string `json:"group,omitzero"`
	Kind      string `json:"kind,omitzero"`
	Namespace string `json:"namespace,omitzero"`
	Name      string `json:"name"`
	Key       string `json:"key,omitzero"`
}

type issuerSpec struct {
	SelfSigned struct{} `json:"selfSigned"`
}

type certificateSpec struct {
	SecretName  string    `json:"secretName"`
	IssuerRef   reference `json:"issuerRef"`
	DNSNames    []string  `json:"dnsNames,omitzero"`
	IPAddresses []string  `json:"ipAddresses,omitzero"`
}

// server is what shards and the front proxy have in common.
type server struct {
	Replicas  int       `json:"replicas"`
	Image     image     `json:"image,omitzero"`
	ExtraArgs []string  `json:"extraArgs,omitempty"`
	Resources resources `json:"resources,omitzero"`
	Auth      auth      `json:"auth"`
}

// shardSpec is that of a Shard or a RootShard.
type shardSpec struct {
	server
	Etcd          etcdEndpoints `json:"etcd"`
	ShardBaseURL  string        `json:"shardBaseURL,omitzero"`
	Authorization struct {
		Webhook webhook `json:"webhook"`
	} `json:"authorization,omitzero"`
	Cache struct {
		Embedded toggle    `json:"embedded,omitzero"`
		Ref      reference `json:"ref,omitzero"`
	} `json:"cache"`

	RootShard    link         `json:"rootShard,omitzero"`
	External     address      `json:"external,omitzero"`
	Certificates certificates `json:"certificates,omitzero"`
}

type frontProxySpec struct {
	server
	RootShard              link                `json:"rootShard"`
	External               address             `json:"external"`
	AdditionalPathMappings []map[string]string `json:"additionalPathMappings,omitempty"`
	ServiceTemplate        struct {
		Spec service `json:"spec"`
	} `json:"serviceTemplate"`
}

type cacheServerSpec struct {
	Image        image         `json:"image,omitzero"`
	Certificates certificates  `json:"certificates"`
	Etcd         etcdEndpoints `json:"etcd"`
}

type kubeconfigSpec struct {
	Username        string    `json:"username"`
	Groups          []string  `json:"groups,omitzero"`
	Validity        string    `json:"validity"`
	SecretRef       reference `json:"secretRef"`
	TargetWorkspace string    `json:"targetWorkspace,omitzero"`
	Target          struct {
		FrontProxyRef reference `json:"frontProxyRef"`
	} `json:"target"`
	Authorization struct {
		ClusterRoleBindings struct {
			ClusterRoles []string `json:"clusterRoles"`
		} `json:"clusterRoleBindings"`
	} `json:"authorization,omitzero"`
}

type link struct {
	Ref reference `json:"ref"`
}

type toggle struct {
	Enabled bool `json:"enabled"`
}

type address struct {
	Hostname string `json:"hostname"`
	Port     int    `json:"port"`
}

type image struct {
	Repository string `json:"repository,omitzero"`
	Tag        string `json:"tag,omitzero"`
}

// resources hold quantities, which are strings or integers.
type resources struct {
	Requests map[string]any `json:"requests,omitempty"`
	Limits   map[string]any `json:"limits,omitempty"`
}

type certificates struct {
	IssuerRef   reference `json:"issuerRef,omitzero"`
	CASecretRef reference `json:"caSecretRef,omitzero"`
}

type auth struct {
	ServiceAccount toggle `json:"serviceAccount"`
	OIDC           oidc   `json:"oidc,omitzero"`
}

type oidc struct {
	IssuerURL     string    `json:"issuerURL"`
	ClientID      string    `json:"clientID"`
	GroupsClaim   string    `json:"groupsClaim,omitzero"`
	UsernameClaim string    `json:"usernameClaim,omitzero"`
	CAFileRef     reference `json:"caFileRef,omitzero"`
}

type webhook struct {
	ConfigSecretName string `json:"configSecretName"`
	Version          string `json:"version"`
}

type service struct {
	Type      string `json:"type"`
	ClusterIP string `json:"clusterIP,omitzero"`
}

type etcdEndpoints struct {
	Endpoints []string `json:"endpoints"`
}
