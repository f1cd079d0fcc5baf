package kcp

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apis "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha2"
	tenancy "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon/tenon/conformance/internal/kube"
)

const bindingFinalizer = "apis.kcp.io/apibinding-finalizer"

// installation says which binding brought a resource into a workspace, and from which schema.
type installation struct {
	binding types.UID
	schema  string
}

// export resolves a reference made in workspace from. The export is nil if it does not exist.
func (s *Server) export(from *workspace, ref *apis.ExportBindingReference) (*workspace, *object[apis.APIExport]) {
	if ref == nil {
		return nil, nil
	}
	home := s.find(cmp.Or(ref.Path, from.name))
	if home == nil {
		return nil, nil
	}
	return home, home.state.Load().exports[ref.Name]
}

// bindingTo returns w's binding of the export, a bound one if there are several, or nil.
func (s *Server) bindingTo(w *workspace, export *object[apis.APIExport]) (found *object[apis.APIBinding]) {
	for _, binding := range w.state.Load().bindings {
		_, target := s.export(w, binding.typed.Spec.Reference.Export)
		if target != nil && target.GetUID() == export.GetUID() && (found == nil || binding.typed.Status.Phase == apis.APIBindingPhaseBound) {
			found = binding
		}
	}
	return found
}

// consumers are the workspaces on a shard that have bound the export.
func (s *Server) consumers(export *object[apis.APIExport], shard int) []*workspace {
	return slices.DeleteFunc(s.all(), func(w *workspace) bool {
		binding := s.bindingTo(w, export)
		return w.shard != shard || binding == nil || binding.typed.Status.Phase != apis.APIBindingPhaseBound
	})
}

// condition is false, with that reason, unless reason is empty. Its time is fixed so that it settles.
func condition(o kube.Object, conditionType, reason, message string) fields {
	c := fields{"type": conditionType, "status": "True", "lastTransitionTime": o.GetCreationTimestamp()}
	if reason != "" {
		c["status"], c["reason"], c["message"] = "False", reason, message
	}
	return c
}

func (s *Server) reconcileExport(w *workspace, export *object[apis.APIExport]) (bool, error) {
	name := export.GetName()
	if export.typed.Spec.Identity == nil {
		return w.Ensure(s.ctx, export.Object, fields{
			"metadata": fields{"annotations": fields{"kcp.io/path": w.path}},
			"spec":     fields{"identity": fields{"secretRef": fields{"namespace": "kcp-system", "name": name}}},
		})
	}
	if export.typed.Status.IdentityHash == "" {
		return w.Ensure(s.ctx, export.Object, fields{"status": fields{
			"identityHash": fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text()))),
			"conditions":   []fields{condition(export.Object, "IdentityValid", "", "")},
		}})
	}
	if _, skip := export.GetAnnotations()[apis.APIExportEndpointSliceSkipAnnotation]; skip || w.state.Load().slices[name] != nil {
		return false, nil
	}
	return true, w.ApplyObject(s.ctx, kube.APIExportEndpointSlice.Named("", name).New(fields{
		"metadata": fields{"ownerReferences": []fields{{"apiVersion": export.GetAPIVersion(), "kind": export.GetKind(), "name": name, "uid": export.GetUID()}}},
		"spec":     fields{"export": fields{"path": w.path, "name": name}},
	}))
}

func (s *Server) reconcileSlice(w *workspace, slice *object[apisv1alpha1.APIExportEndpointSlice]) (bool, error) {
	ref := apis.ExportBindingReference(slice.typed.Spec.APIExport)
	home, export := s.export(w, &ref)
	endpoints, reason := []fields{}, ""
	if export == nil {
		reason = apis.APIExportNotFoundReason
	}
	for shard, url := range s.shardURLs {
		if export != nil && len(s.consumers(export, shard)) > 0 {
			endpoints = append(endpoints, fields{"url": url + "/services/apiexport/" + home.name + "/" + ref.Name})
		}
	}
	return w.Ensure(s.ctx, slice.Object, fields{"status": fields{"endpoints": endpoints, "conditions": []fields{
		condition(slice.Object, "APIExportValid", reason, "the APIExport does not exist"), condition(slice.Object, "PartitionValid", "", ""),
	}}})
}

func (s *Server) reconcileBinding(w *workspace, binding *object[apis.APIBinding]) (bool, error) {
	if binding.Deleting() {
		return s.unbind(w, binding)
	}
	if changed, err := w.EnsureFinalizer(s.ctx, binding.Object, bindingFinalizer, true); changed || err != nil {
		return changed, err
	}
	// Bound and Ready never revert; later trouble shows only in the other conditions.
	report := func(status fields, failed, reason, message string) (bool, error) {
		status["phase"] = apis.APIBindingPhaseBinding
		bound := failed == "" || binding.typed.Status.Phase == apis.APIBindingPhaseBound
		if bound {
			status["phase"] = apis.APIBindingPhaseBound
		}
		var conditions []fields
		for _, name := range []string{"Ready", "InitialBindingCompleted", "APIExportValid", "BindingUpToDate"} {
			if name == failed || !bound && name != "APIExportValid" {
				conditions = append(conditions, condition(binding.Object, name, reason, message))
			} else {
				conditions = append(conditions, condition(binding.Object, name, "", ""))
			}
		}
		status["conditions"] = conditions
		return w.Ensure(s.ctx, binding.Object, fields{"status": status})
	}
	home, export := s.export(w, binding.typed.Spec.Reference.Export)
	if export == nil {
		return report(fields{}, "APIExportValid", apis.APIExportNotFoundReason, "the APIExport does not exist")
	}
	if export.typed.Status.IdentityHash == "" {
		return report(fields{}, "APIExportValid", "MissingIdentityHash", "the APIExport has no identity hash yet")
	}
	var resources []apis.BoundAPIResource
	waiting := binding.typed.Status.Phase == ""
	for _, resource := range export.typed.Spec.Resources {
		key := schema.GroupResource{Group: resource.Group, Resource: resource.Name}
		current, taken := w.installed[key]
		if taken && current.binding != binding.GetUID() {
			return report(fields{}, "BindingUpToDate", apis.NamingConflictsReason, "another APIBinding already binds "+key.String())
		}
		uid := export.GetUID()
		if key.Group != tenancy.SchemeGroupVersion.Group { // whose CRDs every workspace has, hidden
			source := home.state.Load().schemas[resource.Schema]
			if source == nil {
				return report(fields{}, "APIExportValid", apis.InternalErrorReason, "APIResourceSchema "+resource.Schema+" does not exist")
			}
			if uid = source.GetUID(); current.schema != resource.Schema {
				if err := w.ApplyObject(s.ctx, crdFor(&source.typed)); err != nil {
					return false, err
				}
				waiting = true
			} else if binding.typed.Status.Phase != apis.APIBindingPhaseBound {
				crd, err := w.Get(s.ctx, kube.CRD.Named("", key.String()))
				waiting = waiting || err != nil || crd.Condition("Established").Status != "True"
			}
		}
		w.installed[key] = installation{binding.GetUID(), resource.Schema}
		resources = append(resources, apis.BoundAPIResource{Group: key.Group, Resource: key.Resource, Schema: apis.BoundAPIResourceSchema{
			Name: resource.Schema, UID: string(uid), IdentityHash: export.typed.Status.IdentityHash,
		}})
	}
	if waiting {
		_, err := report(fields{}, "BindingUpToDate", apis.WaitingForEstablishedReason, "waiting for the APIs to be served")
		return true, err
	}
	return report(fields{"apiExportClusterName": home.name, "boundResources": resources}, "", "", "")
}

// unbind deletes every object of the binding's kinds, and waits for their finalizers.
func (s *Server) unbind(w *workspace, binding *object[apis.APIBinding]) (bool, error) {
	for key, installed := range w.installed {
		if installed.binding != binding.GetUID() {
			continue
		}
		if key.Group == tenancy.SchemeGroupVersion.Group {
			for _, child := range w.state.Load().children {
				return true, w.Delete(s.ctx, child)
			}
		} else if crd, err := w.Get(s.ctx, kube.CRD.Named("", key.String())); !apierrors.IsNotFound(err) {
			return true, w.Delete(s.ctx, crd)
		}
		delete(w.installed, key)
	}
	return w.EnsureFinalizer(s.ctx, binding.Object, bindingFinalizer, false)
}

// crdFor is the CRD that serves an APIResourceSchema.
func crdFor(source *apisv1alpha1.APIResourceSchema) kube.Object {
	spec := source.Spec
	var versions []fields
	for _, v := range spec.Versions {
		versions = append(versions, fields{
			"name": v.Name, "served": v.Served, "storage": v.Storage, "schema": fields{"openAPIV3Schema": v.Schema},
			"subresources": v.Subresources, "additionalPrinterColumns": v.AdditionalPrinterColumns,
		})
	}
	return kube.CRD.Named("", spec.Names.Plural+"."+spec.Group).New(fields{
		"spec": fields{"group": spec.Group, "names": spec.Names, "scope": spec.Scope, "versions": versions},
	})
}
