package target

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// discover finds how a kind is served in one version. A kind without that
// version is ErrNotServed only if it has no objects in any.
func (c *cluster) discover(ctx context.Context, id kindKey) (resource, error) {
	r, err := c.inVersion(ctx, id)
	if !errors.Is(err, engine.ErrNotServed) {
		return r, err
	}
	if found, err := c.anyVersion(ctx, c.everything().logical, id); err != nil || found.kindKey == id {
		return found, err
	}
	return r, engine.ErrVersion
}

func (c *cluster) inVersion(ctx context.Context, id kindKey) (resource, error) {
	body, err := c.do(ctx, request{method: http.MethodGet, path: prefix(c.everything().logical) + groupPath(id.apiVersion)})
	switch {
	case apierrors.IsNotFound(err):
		return resource{}, c.notServed(ctx)
	case apierrors.IsForbidden(err) && c.inKCP:
		return resource{}, errNoWorkspaceAccess
	case err != nil:
		return resource{}, err
	case gjson.GetBytes(body, "kind").Str != "APIResourceList":
		return resource{}, errNotJSON
	}
	resources, served := gjson.GetBytes(body, "resources").Array(), resource{kindKey: id}
	for _, r := range resources {
		if name := r.Get("name").Str; r.Get("kind").Str == id.name && !strings.Contains(name, "/") {
			served.plural, served.namespaced = name, r.Get("namespaced").Bool()
		}
	}
	if served.plural == "" {
		return served, engine.ErrNotServed
	}
	for _, r := range resources {
		served.hasStatus = served.hasStatus || r.Get("name").Str == served.plural+"/status"
	}
	return served, nil
}

// anyVersion finds a version of its group that has a kind.
func (c *cluster) anyVersion(ctx context.Context, logical string, id kindKey) (resource, error) {
	group := abi.Ref{APIVersion: id.apiVersion}.Group()
	if group == "" {
		return c.inVersion(ctx, kindKey{"v1", id.name})
	}
	body, err := c.do(ctx, request{method: http.MethodGet, path: prefix(logical) + "/apis/" + group})
	if apierrors.IsNotFound(err) {
		err = c.notServed(ctx)
	}
	if err != nil && !errors.Is(err, engine.ErrNotServed) {
		return resource{}, err
	}
	for _, version := range gjson.GetBytes(body, "versions.#.groupVersion").Array() {
		if object.Validate(abi.Ref{APIVersion: version.Str, Kind: id.name}, false) != nil || !strings.Contains(version.Str, "/") {
			return resource{}, errNotJSON
		}
		if r, err := c.inVersion(ctx, kindKey{version.Str, id.name}); !errors.Is(err, engine.ErrNotServed) {
			return r, err
		}
	}
	return resource{}, c.undefined(ctx, group, id.name)
}

// undefined makes sure that a kind has no CRD, which keeps its objects also
// when it serves no version. Where CRDs may not be read, discovery has to do.
func (c *cluster) undefined(ctx context.Context, group, kind string) error {
	if c.endpoint != "" {
		return engine.ErrNotServed
	}
	crds := resource{kindKey: crdKind, plural: "customresourcedefinitions"}
	var names []string
	_, err := c.scan(ctx, crds.path(key{}), func(crd *object.Object) {
		if _, of, _ := strings.Cut(crd.Name, "."); of == group {
			names = append(names, crd.Name)
		}
	})
	for i := 0; i < len(names) && (err == nil || apierrors.IsNotFound(err)); i++ {
		var crd []byte
		crd, err = c.do(ctx, request{method: http.MethodGet, path: crds.path(key{name: names[i]})})
		if status := gjson.GetBytes(crd, "status"); status.Get("acceptedNames.kind").Str == kind && status.Get(`conditions.#(type=="Established").status`).Str == "True" {
			return engine.ErrVersion
		}
	}
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return err
	}
	return engine.ErrNotServed
}

// notServed makes sure that a 404 came from the API server. A proxy in front of
// one that is down may send it too, and "not served" counts as "deleted".
func (c *cluster) notServed(ctx context.Context) error {
	if c.endpoint != "" {
		return engine.ErrNotServed
	}
	body, err := c.do(ctx, request{method: http.MethodGet, path: "/api"})
	switch {
	case apierrors.IsNotFound(err) || err == nil && !gjson.GetBytes(body, "versions").Exists():
		return errNotJSON
	case err != nil:
		return err
	}
	return engine.ErrNotServed
}

// pathMissing tells a 404 for a kind's URL from one for an object, which names that.
func pathMissing(err error) bool {
	status, _ := errors.AsType[*apierrors.StatusError](err)
	return apierrors.IsNotFound(err) && (status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == "")
}

// whyMissing explains a 404 for the URL of a kind that was served.
func (c *cluster) whyMissing(ctx context.Context, id kindKey) error {
	_, err := c.discover(ctx, id)
	return cmp.Or(err, engine.ErrVersion)
}

func unserved(err error) bool {
	return errors.Is(err, engine.ErrNotServed) || errors.Is(err, engine.ErrVersion)
}
