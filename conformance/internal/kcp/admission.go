package kcp

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apis "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha2"
	tenancy "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// admit applies kcp's admission to a write of one of its kinds.
func (s *Server) admit(c *call, w *workspace) error {
	switch c.Resource {
	case "workspaces":
		return review(*c, w, func(old, o *tenancy.Workspace) error { return s.admitWorkspace(c, w, old, o) })
	case "workspacetypes":
		return review(*c, w, func(_, o *tenancy.WorkspaceType) error { return s.admitType(o) })
	case "apiresourceschemas":
		return review(*c, w, func(old, o *apisv1alpha1.APIResourceSchema) error { return admitSchema(c, w, old, o) })
	case "apiexports":
		return review(*c, w, func(_, o *apis.APIExport) error { return admitExport(o) })
	case "apibindings":
		return review(*c, w, func(old, o *apis.APIBinding) error {
			if _, export := s.export(w, o.Spec.Reference.Export); old == nil && export == nil {
				return forbidden("no permission to bind to export %v", o.Spec.Reference.Export)
			}
			return nil
		})
	}
	return nil
}

// review shows check the object before a write, nil if there is none, and after.
// A dry run gives the latter for every kind of patch.
func review[T any](c call, w *workspace, check func(old, o *T) error) error {
	typed := func(c call) (*T, error) {
		c.accept = "application/json"
		document, err := w.fetch(c)
		if err != nil {
			return nil, err
		}
		data, _ := json.Marshal(document) // it came from JSON
		o := new(T)
		return o, json.Unmarshal(data, o)
	}
	var old *T
	if c.Name != "" {
		var err error
		if old, err = typed(call{ctx: c.ctx, Request: kube.Request{Method: http.MethodGet, Path: c.Path}}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	o, err := typed(c.with("dryRun", "All"))
	if err != nil {
		return err
	}
	return check(old, o)
}

func (s *Server) admitWorkspace(c *call, parent *workspace, old, o *tenancy.Workspace) error {
	before := cmp.Or(old, &tenancy.Workspace{}).Spec
	// The controllers may have filled both between the two reads.
	scheduled := s.find(parent.path + ":" + o.Name)
	filled := old != nil && scheduled != nil && o.Spec.Cluster == scheduled.name && o.Spec.URL == s.URL+"/clusters/"+scheduled.path
	if !filled && (o.Spec.Cluster != before.Cluster || o.Spec.URL != before.URL) {
		return forbidden("only kcp sets spec.cluster and spec.URL")
	}
	if old != nil {
		return nil
	}
	if problems := validation.IsDNS1123Label(o.Name); len(problems) > 0 {
		return refusal(http.StatusUnprocessableEntity, "metadata.name: %s", problems[0])
	}
	parents, err := s.lineage(parent.typ)
	if err != nil {
		return forbidden("%v", err)
	}
	ref := *cmp.Or(o.Spec.Type, parents[0].Spec.DefaultChildWorkspaceType, &typeRef{Name: "universal", Path: "root"})
	for path := parent.path; ref.Path == ""; path = path[:max(0, strings.LastIndex(path, ":"))] {
		if w := s.find(path); w == nil || w.state.Load().types[string(ref.Name)] != nil {
			ref.Path = cmp.Or(path, "root")
		}
	}
	lineage, err := s.lineage(ref)
	if err != nil {
		return forbidden("%v", err)
	}
	for _, t := range lineage {
		if !s.allows(t.Spec.LimitAllowedParents, parents) {
			return forbidden("workspace type %s does not allow a parent of type %s", ref, parent.typ)
		}
	}
	for _, t := range parents {
		if !s.allows(t.Spec.LimitAllowedChildren, lineage) {
			return forbidden("workspace type %s does not allow a child of type %s", parent.typ, ref)
		}
	}
	if o.Spec.Type != nil && *o.Spec.Type == ref || c.Query.Has("dryRun") {
		return nil
	}
	if c.Method == http.MethodPatch {
		// Another manager must own the default, or the client's next apply would remove it.
		return parent.ApplyObject(c.ctx, kube.Workspace.Named("", o.Name).New(fields{"spec": fields{"type": ref}}))
	}
	sent, err := kube.Parse(string(c.Body))
	if err == nil {
		err = unstructured.SetNestedStringMap(sent[0].Object, map[string]string{"name": string(ref.Name), "path": ref.Path}, "spec", "type")
		c.Body, c.contentType = []byte(sent[0].String()), "application/json"
	}
	return err
}

func (s *Server) allows(limit *tenancy.WorkspaceTypeSelector, lineage []workspaceType) bool {
	return limit == nil || !limit.None && (len(limit.Types) == 0 || slices.ContainsFunc(limit.Types, func(ref typeRef) bool { return s.includes(lineage, ref) }))
}

func (s *Server) admitType(o *tenancy.WorkspaceType) error {
	none := &tenancy.WorkspaceTypeSelector{}
	refs := slices.Concat(cmp.Or(o.Spec.LimitAllowedParents, none).Types, cmp.Or(o.Spec.LimitAllowedChildren, none).Types)
	if o.Spec.DefaultChildWorkspaceType != nil {
		refs = append(refs, *o.Spec.DefaultChildWorkspaceType)
	}
	for _, ref := range refs {
		if ref.Path == "" {
			return forbidden("the reference to workspace type %s needs a path", ref.Name)
		}
	}
	for _, binding := range o.Spec.DefaultAPIBindings {
		if binding.Path != "" && s.find(binding.Path) == nil {
			return forbidden("no permission to bind to export %s:%s", binding.Path, binding.Export)
		}
	}
	return nil
}

var schemaPrefix = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)

func admitSchema(c *call, w *workspace, old, o *apisv1alpha1.APIResourceSchema) error {
	if old != nil {
		if !reflect.DeepEqual(old.Spec, o.Spec) {
			return forbidden("an APIResourceSchema's spec is immutable")
		}
		return nil
	}
	suffix := "." + o.Spec.Names.Plural + "." + o.Spec.Group
	if prefix, ok := strings.CutSuffix(o.Name, suffix); !ok || !schemaPrefix.MatchString(prefix) {
		return forbidden("metadata.name must be a DNS label that starts with a letter, followed by %s", suffix)
	}
	if o.Spec.Names.Singular == "" || o.Spec.Names.ListKind == "" {
		return forbidden("spec.names needs singular and listKind")
	}
	if err := w.Raw.Create(c.ctx, crdFor(o).Unstructured, client.DryRunAll); apierrors.IsInvalid(err) {
		return forbidden("%v", err)
	}
	return nil
}

func admitExport(o *apis.APIExport) error {
	for _, resource := range o.Spec.Resources {
		if suffix := "." + resource.Name + "." + resource.Group; !strings.HasSuffix(resource.Schema, suffix) {
			return forbidden("schema %s must end in %s", resource.Schema, suffix)
		}
		if resource.Storage.CRD == nil {
			return refusal(http.StatusUnprocessableEntity, "resource %s needs storage.crd", resource.Name)
		}
	}
	for _, claim := range o.Spec.PermissionClaims {
		if claim.IdentityHash == "" && !builtIn(claim.Group, claim.Resource) {
			return forbidden("the claim on %s needs an identityHash", claim)
		}
	}
	return nil
}
