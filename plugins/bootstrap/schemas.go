package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apis "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha2"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenon/tenon/sdk"
)

type (
	schema     = apisv1alpha1.APIResourceSchema
	schemaSpec = apisv1alpha1.APIResourceSchemaSpec
)

var schemas = sdk.NewKind[schema]("apis.kcp.io/v1alpha1", "APIResourceSchema")

const uiGroup = "ui.platform-mesh.io"

// foreignResources belong to other operators, so their schemas are the owner's to supply.
var foreignResources = []foreignResource{
	{coreExport, coreExport, "accounts", "Account"},
	{coreExport, coreExport, "accountinfos", "AccountInfo"},
	{coreExport, coreExport, "authorizationmodels", "AuthorizationModel"},
	{coreExport, coreExport, "stores", "Store"},
	{coreExport, coreExport, "identityproviderconfigurations", "IdentityProviderConfiguration"},
	{coreExport, coreExport, "invites", "Invite"},
	{coreExport, uiGroup, "contentconfigurations", "ContentConfiguration"},
	{coreExport, uiGroup, "providermetadatas", "ProviderMetadata"},
	{providersExport, providersExport, "providerpermissions", "ProviderPermissions"},
}

type foreignResource struct{ export, group, plural, kind string }

// addSchemas publishes a schema for each resource, and returns them by export.
// Old schemas stay, since bindings go on using one until kcp has moved them.
func (in *installation) addSchemas() (map[string][]apis.ResourceSchema, error) {
	supplied, err := in.suppliedSchemas()
	if err != nil {
		return nil, err
	}
	provider, err := apisv1alpha1.CRDToAPIResourceSchema(&in.config.ProviderCRD, "tenon")
	if err != nil {
		return nil, fmt.Errorf("convert Provider's CRD: %w", err)
	}

	served := map[string][]apis.ResourceSchema{}
	var wave []sdk.Awaitable
	publish := func(export, name string, spec schemaSpec) {
		wave = append(wave, in.schema(name).Apply(in.c, schema{Spec: spec}, sdk.IfMissing).Exists())
		served[export] = append(served[export], apis.ResourceSchema{
			Group: spec.Group, Name: spec.Names.Plural, Schema: name, Storage: apis.ResourceSchemaStorage{CRD: &apis.ResourceSchemaStorageCRD{}},
		})
	}
	publish(providersExport, nameByContent("tenon", provider.Spec), provider.Spec)
	for _, resource := range foreignResources {
		given, found := supplied[resource.plural+"."+resource.group]
		if !found {
			open := resource.openSchema()
			publish(resource.export, nameByContent("tenon-open", open), open)
			continue
		}
		// Other components refer to a supplied schema by name, so it keeps that if it can.
		live, err := in.schema(given.Name).Get(in.c)
		if err != nil {
			return nil, err
		}
		if live != nil && digest(live.Spec) != digest(given.Spec) {
			prefix, _, _ := strings.Cut(given.Name, ".")
			given.Name = nameByContent(prefix, given.Spec)
		}
		publish(resource.export, given.Name, given.Spec)
	}
	return served, in.c.Await(wave...)
}

func (in *installation) schema(name string) sdk.Ref[schema] {
	return schemas.Named("", name).On(in.inside(systemPath))
}

// suppliedSchemas reads the owner's, by "plural.group", from each key of a ConfigMap.
func (in *installation) suppliedSchemas() (map[string]schema, error) {
	ref := configMaps.Named(in.mesh.Namespace, in.mesh.Name+"-schemas")
	files, err := ref.Get(in.c)
	if files == nil {
		return nil, err
	}
	if len(files.BinaryData) > 0 {
		return nil, invalid("%s in %s: is not UTF-8", slices.Min(slices.Collect(maps.Keys(files.BinaryData))), ref)
	}
	supplied := map[string]schema{}
	for _, key := range slices.Sorted(maps.Keys(files.Data)) {
		var given schema
		if err := in.c.Merge(&given, "#APIResourceSchema", sdk.Layer{Name: "its text", Text: files.Data[key]}); err != nil {
			return nil, invalid("%s in %s: %v", key, ref, err)
		}
		resource := resourceOf(given.Spec)
		if _, rest, _ := strings.Cut(given.Name, "."); rest != resource {
			return nil, invalid("%s in %s: metadata.name: must be a prefix followed by .%s", key, ref, resource)
		}
		if _, twice := supplied[resource]; twice {
			return nil, invalid("%s in %s: is a second schema for %s", key, ref, resource)
		}
		supplied[resource] = given
	}
	return supplied, nil
}

// openSchema takes any fields.
func (r foreignResource) openSchema() schemaSpec {
	return schemaSpec{
		Group: r.group,
		Scope: apiextensions.ClusterScoped,
		Names: apiextensions.CustomResourceDefinitionNames{Plural: r.plural, Singular: strings.ToLower(r.kind), Kind: r.kind, ListKind: r.kind + "List"},
		Versions: []apisv1alpha1.APIResourceVersion{{
			Name: "v1alpha1", Served: true, Storage: true,
			Schema:       runtime.RawExtension{Raw: []byte(`{"type":"object","x-kubernetes-preserve-unknown-fields":true}`)},
			Subresources: apiextensions.CustomResourceSubresources{Status: &apiextensions.CustomResourceSubresourceStatus{}},
		}},
	}
}

func resourceOf(spec schemaSpec) string { return spec.Names.Plural + "." + spec.Group }

// nameByContent gives a changed schema a new name, since kcp lets none be edited.
func nameByContent(prefix string, spec schemaSpec) string {
	return fmt.Sprintf("%.54s-%s.%s", prefix, digest(spec), resourceOf(spec))
}

// digest does not depend on the order of keys, nor on the fields that kcp defaults.
func digest(spec schemaSpec) string {
	var content any
	// It all came from JSON, so it encodes and decodes.
	text, _ := json.Marshal([]any{spec.Group, spec.Names, spec.Scope, spec.Versions})
	_ = json.Unmarshal(text, &content)
	text, _ = json.Marshal(content)
	return fmt.Sprintf("%.4x", sha256.Sum256(text))
}
