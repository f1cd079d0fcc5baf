package target

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// Direct reaches targets as a Session does, but watches nothing. It is for
// commands that touch a few objects, whose user may have rights to only those.
// It is not safe for concurrent use.
type Direct struct {
	session   *Session
	resources map[heldKind]resource
}

// Direct returns a Direct, which End must follow.
func (w *World) Direct() *Direct {
	d := &Direct{session: w.Begin(nil, Options{}), resources: map[heldKind]resource{}}
	d.session.direct = d
	return d
}

// End lets go of the connections.
func (d *Direct) End() { d.session.End() }

// Parent is Session.Parent.
func (d *Direct) Parent(ctx context.Context, src Source, a Address) (*object.Object, error) {
	return d.session.Parent(ctx, src, a)
}

// Get reads an object in whichever version of its kind is served, and returns nil for one that is absent.
func (d *Direct) Get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	c, r, at, err := d.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	return d.session.fetch(ctx, c, r, at)
}

// Patch is a JSON merge patch.
func (d *Direct) Patch(ctx context.Context, ref abi.Ref, manager string, patch []byte) error {
	c, r, at, err := d.locate(ctx, ref)
	if err == nil {
		_, err = c.do(ctx, request{
			method: http.MethodPatch, path: r.path(at), query: url.Values{"fieldManager": {manager}}, contentType: mergePatch, body: patch,
		})
	}
	return err
}

func (d *Direct) locate(ctx context.Context, ref abi.Ref) (*cluster, resource, key, error) {
	where, err := d.session.resolve(ctx, ref.Target)
	if err != nil {
		return nil, resource{}, key{}, err
	}
	id := heldKind{where.cluster, kindKey{ref.APIVersion, ref.Kind}}
	r, known := d.resources[id]
	if !known {
		if r, err = where.inVersion(ctx, id.kindKey); errors.Is(err, engine.ErrNotServed) {
			r, err = where.anyVersion(ctx, where.logical, id.kindKey)
		}
		if err == nil {
			d.resources[id] = r
		}
	}
	return where.cluster, r, key{where.logical, ref.Namespace, ref.Name}, err
}

// Kind is a kind that a home serves, in one version.
type Kind struct {
	Source
	// Endpoint is that of the parents' Address.
	Endpoint string
	// Names are those that kubectl takes, in lower case.
	Names      []string
	Namespaced bool
	// Preferred says that no better version of the group has the kind.
	Preferred bool

	plural string
}

// Kinds returns what can be listed in a home, in the server's order. With an
// error, it still returns the kinds of the groups that answered.
func (d *Direct) Kinds(ctx context.Context, home config.Home) (kinds []Kind, _ error) {
	endpoints, err := d.session.endpoints(ctx, home)
	for _, endpoint := range endpoints {
		c, failed := d.session.connectHome(ctx, home, endpoint)
		if failed == nil {
			var found []Kind
			found, failed = c.kindsOf(ctx, home)
			kinds = append(kinds, found...)
		}
		err = errors.Join(err, failed)
	}
	return kinds, ignoreAbsent(err)
}

func (c *cluster) kindsOf(ctx context.Context, home config.Home) (kinds []Kind, _ error) {
	root := prefix(c.everything().logical)
	groups, err := c.do(ctx, request{method: http.MethodGet, path: root + "/apis"})
	if err != nil {
		return nil, err
	}
	versions := []string{"v1"}
	for _, version := range gjson.GetBytes(groups, "groups.#.versions.#.groupVersion|@flatten").Array() {
		if object.Validate(abi.Ref{APIVersion: version.Str, Kind: "List"}, false) == nil {
			versions = append(versions, version.Str)
		}
	}
	lists, errs := make([]metav1.APIResourceList, len(versions)), make([]error, len(versions))
	var asking errgroup.Group
	asking.SetLimit(maxInFlight / 4)
	for i, version := range versions {
		asking.Go(func() error {
			body, err := c.do(ctx, request{method: http.MethodGet, path: root + groupPath(version)})
			if err == nil && json.Unmarshal(body, &lists[i]) != nil {
				err = errNotJSON
			}
			if err != nil && !apierrors.IsNotFound(err) {
				errs[i] = fmt.Errorf("discover %s: %w", version, err)
			}
			return nil
		})
	}
	_ = asking.Wait() // each notes its own failure
	seen := map[[2]string]bool{}
	for i, list := range lists {
		for _, r := range list.APIResources {
			if strings.Contains(r.Name, "/") || !slices.Contains(r.Verbs, "list") {
				continue
			}
			id := [2]string{abi.Ref{APIVersion: versions[i]}.Group(), r.Kind}
			kinds = append(kinds, Kind{
				Source: Source{home, versions[i], r.Kind}, Endpoint: c.endpoint, Namespaced: r.Namespaced, Preferred: !seen[id], plural: r.Name,
				Names: append([]string{r.Name, r.SingularName, strings.ToLower(r.Kind)}, r.ShortNames...),
			})
			seen[id] = true
		}
	}
	return kinds, errors.Join(errs...)
}

// Scan calls found with the metadata of each object of a kind, in a namespace or in all.
func (d *Direct) Scan(ctx context.Context, of Kind, namespace string, found func(Address, *object.Object)) error {
	c, err := d.session.connectHome(ctx, of.Home, of.Endpoint)
	if err != nil {
		return err
	}
	scope := c.everything()
	if of.Endpoint == "" { // a list of all workspaces takes no namespace
		scope.namespace = namespace
	}
	k := &kind{cluster: c}
	_, err = c.scan(ctx, resource{kindKey: kindKey{of.APIVersion, of.Kind}, plural: of.plural, namespaced: of.Namespaced}.path(scope), func(o *object.Object) {
		if o.APIVersion, o.Kind, o.Body = of.APIVersion, of.Kind, nil; namespace == "" || !of.Namespaced || o.Namespace == namespace {
			found(k.address(k.keyOf(o)), o.Trim())
		}
	})
	return err
}
