package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	tenancy "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/tenon/tenon/sdk"
)

var (
	platformMeshes = sdk.NewKind[platformMesh]("core.platform-mesh.io/v1alpha1", "PlatformMesh")
	configMaps     = sdk.NewKind[configMap]("v1", "ConfigMap")
)

type platformMesh struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		Exposure exposure
		KCP      struct {
			ExtraWorkspaces         []workspace
			ExtraDefaultAPIBindings []struct {
				WorkspaceTypePath string
				tenancy.APIExportReference
			}
			ProviderConnections, ExtraProviderConnections []connection
		}
		ProfileConfigMap reference
		Values           json.RawMessage
		Wait             struct{ ResourceTypes []awaitedResource }
	}
	Status struct {
		KCPWorkspaces []workspaceStatus `json:"kcpWorkspaces,omitempty"`
	}
}

type exposure struct {
	BaseDomain, Protocol string
	Port                 int
}

type awaitedResource struct {
	sdk.Selector
	Group, Version, Kind, Namespace, Name, ConditionType string
	ConditionStatus                                      sdk.ConditionStatus
}

type config struct {
	KCP                 struct{ Server string }
	ProviderConnections []connection
	ProviderCRD         apiextensions.CustomResourceDefinition
}

type configMap struct {
	Data       map[string]string
	BinaryData map[string][]byte
}

// values are #KCP in values.cue.
type values struct {
	Namespace    string
	External     address
	Image        image
	Certificates certificates
	RootShard    struct {
		server
		shardAddress
	}
	Shards []struct {
		Name string
		shardAddress
	}
	CacheServer struct {
		Name string
		Etcd etcdName
	}
	FrontProxy struct {
		server
		Name, ClusterIP        string
		AdditionalPathMappings []map[string]string
	}
	Etcd    etcdValues
	Webhook struct {
		Enabled                                         bool
		Server, AuthorizationWebhookSecretName, Version string
	}
	OIDC *oidcValues
	Auth struct{ OIDC oidcValues }
}

type oidcValues struct {
	Enabled bool
	oidc
}

type shardAddress struct{ Hostname, ShardBaseURL string }

// readInput reads and checks all that the owner wrote, so that a fault stops
// the pass before anything is declared.
func (in *installation) readInput() error {
	if err := in.c.Config(&in.config); err != nil {
		return err
	}
	if err := in.readValues(); err != nil {
		return err
	}
	return cmp.Or(in.checkNames(), in.planExtraWorkspaces(), in.planConnections())
}

// readValues lays spec.values over the profile.
func (in *installation) readValues() error {
	spec := in.mesh.Spec
	ref := configMaps.Named(cmp.Or(spec.ProfileConfigMap.Namespace, in.mesh.Namespace), cmp.Or(spec.ProfileConfigMap.Name, in.mesh.Name+"-profile"))
	profile, err := ref.Get(in.c)
	if err != nil {
		return err
	}
	var layers []sdk.Layer
	switch {
	case profile != nil:
		text, found := profile.Data["profile.yaml"]
		if !found {
			return invalid("%s has no key profile.yaml", ref)
		}
		layers = append(layers, sdk.Layer{
			Name: "profile.yaml in " + ref.String(), Text: spec.Exposure.expand(text), Path: []string{"components", "services", "infra", "values"},
		})
	case spec.ProfileConfigMap.Name != "":
		// Going on with the defaults would reconfigure a running kcp.
		return sdk.Wait("%s, which spec.profileConfigMap names, does not exist", ref)
	}

	var components map[string]json.RawMessage
	if len(spec.Values) > 0 && json.Unmarshal(spec.Values, &components) != nil {
		return invalid("spec.values: is not an object")
	}
	if err := checkPlace(spec.Values); err != nil {
		return err
	}
	own := sdk.Layer{Name: "spec.values", Text: spec.Exposure.expand(string(spec.Values)), Path: []string{"infra", "values"}}
	if components["services"] != nil {
		own.Path = []string{"services", "infra", "values"}
	}
	var merged struct{ KCP values }
	err = in.c.Merge(&merged, "#Values", append(layers, own)...)
	in.kcp = merged.KCP
	return err
}

// checkPlace refuses kcp's values where they would pass for another component's, and be ignored.
func checkPlace(values json.RawMessage) error {
	for _, place := range list("kcp", "infra.kcp", "services.kcp", "services.infra.kcp") {
		found := objectAt(values, strings.Split(place, ".")...)
		for _, key := range list("external", "rootShard", "frontProxy", "etcd", "webhook", "oidc") {
			if objectAt(found[key]) != nil {
				return invalid("spec.values.%s.%s: is not read there: put it under spec.values.services.infra.values.kcp", place, key)
			}
		}
	}
	return nil
}

// objectAt is nil unless the path leads to an object.
func objectAt(value json.RawMessage, path ...string) (fields map[string]json.RawMessage) {
	if json.Unmarshal(value, &fields) != nil || len(path) == 0 {
		return fields
	}
	return objectAt(fields[path[0]], path[1:]...)
}

var (
	placeholder = regexp.MustCompile(`\{\{-? *(?:\.Values)?\.(\w+) *-?\}\}`)
	// In spec.values a placeholder has to be quoted, though a port is a number.
	quotedPort = regexp.MustCompile(`(\bport"?: *)["'](\{\{[^{}]*\.port *-?\}\})["']`)
)

// expand fills in placeholders such as {{ .baseDomain }}. Others are for other components.
func (e exposure) expand(text string) string {
	port := strconv.Itoa(e.Port)
	known := map[string]string{"baseDomain": e.BaseDomain, "port": port, "protocol": e.Protocol, "baseDomainPort": e.BaseDomain + ":" + port}
	return placeholder.ReplaceAllStringFunc(quotedPort.ReplaceAllString(text, "$1$2"), func(match string) string {
		return cmp.Or(known[placeholder.FindStringSubmatch(match)[1]], match)
	})
}

// checkNames refuses values that would give two objects one name.
func (in *installation) checkNames() error {
	if name := in.kcp.Webhook.AuthorizationWebhookSecretName; name == adminKubeconfig || name == webhookCertificate {
		return invalid("kcp.webhook.authorizationWebhookSecretName: Secret %s already has another use", name)
	}
	cache := in.kcp.CacheServer.Etcd.Name
	for i, shard := range in.kcp.Shards {
		switch {
		case shard.Name == rootShardName:
			return invalid("kcp.shards[%d].name: %q is the root shard's", i, shard.Name)
		case cache == in.kcp.Etcd.Name || cache == in.shardEtcd(shard.Name).Name:
			return invalid("kcp.cacheServer.etcd.name: %q is also the name of a shard's Etcd", cache)
		}
	}
	return nil
}

// internalURL is the front proxy as pods reach it.
func (in *installation) internalURL() string {
	if server := in.config.KCP.Server; server != "" {
		return strings.TrimSuffix(server, "/")
	}
	return fmt.Sprintf("https://%s-front-proxy.%s:%d", in.kcp.FrontProxy.Name, in.kcp.Namespace, in.kcp.External.Port)
}
