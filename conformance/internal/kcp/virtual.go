package kcp

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	apis "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha2"
	authorizationv1 "k8s.io/api/authorization/v1"
)

// serveExport is the virtual workspace of the export at "<cluster name>/<export>", on one shard.
func (s *Server) serveExport(out http.ResponseWriter, c call, location string, shard int) error {
	cluster, name, _ := strings.Cut(location, "/")
	home := s.find(cluster)
	if home == nil || home.name != cluster || home.state.Load().exports[name] == nil {
		return errNoResource
	}
	export, verb := home.state.Load().exports[name], verbOf(c)
	if !home.permits(c, authorizationv1.SubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
		Verb: verb, Group: "apis.kcp.io", Resource: "apiexports", Subresource: "content", Name: name,
	}}) {
		return forbidden("%s may not %s the content of APIExport %s", c.user.name, verb, name)
	}
	c.user = user{} // From here on the export's rights count, not the caller's.
	visible := func(group, resource string) bool { return offers(&export.typed, group, resource) }
	members := func() []*workspace {
		return slices.DeleteFunc(s.consumers(export, shard), func(w *workspace) bool {
			binding := s.bindingTo(w, export)
			return binding == nil || c.Resource != "" && !grants(&export.typed, &binding.typed, c, verb)
		})
	}
	if c.Resource != "" && !visible(c.Group, c.Resource) {
		return forbidden("APIExport %s neither exports nor claims %s", name, c.Resource)
	}
	reachable := members()
	if c.Cluster != "*" {
		i := slices.IndexFunc(reachable, func(w *workspace) bool { return w.name == c.Cluster })
		if i < 0 {
			return forbidden("%s is not the name of a cluster on this shard that grants this to APIExport %s", c.Cluster, name)
		}
		return s.serveWorkspace(out, c, reachable[i], visible)
	}
	switch {
	case len(reachable) == 0:
		return errNoResource
	case c.Resource == "":
		return s.serveWorkspace(out, c, reachable[0], visible)
	case verb != "list" && verb != "watch":
		return refusal(http.StatusMethodNotAllowed, "a wildcard request can only list or watch")
	case c.Namespace != "":
		return refusal(http.StatusBadRequest, "a wildcard request cannot name a namespace")
	case verb == "watch":
		watchAll(out, c, members)
		return nil
	}
	if _, again := s.listed.LoadOrStore([3]any{export.GetUID(), shard, c.Resource}, true); !again {
		return errNoResource
	}
	return listAll(out, c, reachable)
}

func verbOf(c call) string {
	switch {
	case c.IsWatch():
		return "watch"
	case c.Method == http.MethodGet && c.Name == "":
		return "list"
	case c.Method == http.MethodPost:
		return "create"
	case c.Method == http.MethodPut:
		return "update"
	}
	return strings.ToLower(c.Method)
}

// offers reports whether the virtual workspace has the resource or, given none, the group.
func offers(export *apis.APIExport, group, resource string) bool {
	is := func(g, r string) bool { return g == group && (resource == "" || r == resource) }
	return is("", "") || is("apis.kcp.io", "apibindings") ||
		slices.ContainsFunc(export.Spec.Resources, func(r apis.ResourceSchema) bool { return is(r.Group, r.Name) }) ||
		slices.ContainsFunc(export.Spec.PermissionClaims, func(p apis.PermissionClaim) bool { return is(p.Group, p.Resource) })
}

// grants reports whether one binding lets the export's owner make the call.
func grants(export *apis.APIExport, binding *apis.APIBinding, c call, verb string) bool {
	if c.Resource == "apibindings" && c.Method == http.MethodGet ||
		slices.ContainsFunc(binding.Status.BoundResources, func(r apis.BoundAPIResource) bool { return r.Group == c.Group && r.Resource == c.Resource }) {
		return true
	}
	for _, claim := range export.Spec.PermissionClaims {
		for _, accepted := range binding.Spec.PermissionClaims {
			// Verbs are intersected literally: "*" on one side alone grants nothing.
			both := func(verb string) bool {
				return slices.Contains(claim.Verbs, verb) && slices.Contains(accepted.Verbs, verb)
			}
			if claim.Group == c.Group && claim.Resource == c.Resource && claim.EqualGRI(accepted.PermissionClaim) &&
				accepted.State == apis.ClaimAccepted && (both(verb) || both("*")) {
				return true
			}
		}
	}
	return false
}

// listAll answers in one page, with every workspace read at the same version of the one etcd.
func listAll(out http.ResponseWriter, c call, members []*workspace) error {
	c = c.with("limit", "0").with("resourceVersion", "").with("resourceVersionMatch", "")
	var all fields
	items := []any{}
	for _, w := range members {
		page, err := w.fetch(c)
		if err != nil {
			return err
		}
		if all == nil {
			all = page
			c = c.with("resourceVersion", resourceVersion(page)).with("resourceVersionMatch", "Exact")
		}
		stamp(page, w.name)
		more, _ := page["items"].([]any)
		items = append(items, more...)
	}
	all["items"] = items
	out.WriteHeader(http.StatusOK)
	emit(out, all)
	return nil
}

func resourceVersion(document fields) string {
	metadata, _ := document["metadata"].(fields)
	version, _ := metadata["resourceVersion"].(string)
	return version
}

// watchAll merges the watches of every member, present or future, until the client leaves.
func watchAll(out http.ResponseWriter, c call, members func() []*workspace) {
	out.WriteHeader(http.StatusOK)
	_ = http.NewResponseController(out).Flush()
	if c.Query.Get("sendInitialEvents") == "true" {
		<-c.ctx.Done() // A watch-list never completes.
		return
	}
	// One workspace's bookmark says nothing of the others.
	c = c.with("allowWatchBookmarks", "false")
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	c.ctx = ctx
	type message struct {
		from  *workspace
		event fields // nil when that workspace's watch has ended
	}
	messages := make(chan message)
	deliver := func(m message) {
		select {
		case messages <- m:
		case <-ctx.Done():
		}
	}
	watching, versions := map[*workspace]bool{}, map[*workspace]string{}
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	// Those who join later start from their present state.
	for from := c.Query.Get("resourceVersion"); ; from = "" {
		for _, w := range members() {
			if watching[w] {
				continue
			}
			watching[w], versions[w] = true, cmp.Or(versions[w], from)
			go func(c call) {
				defer deliver(message{from: w})
				if response, err := w.send(c); err == nil {
					defer func() { _ = response.Body.Close() }()
					for event := range documents(response.Body) {
						deliver(message{w, event})
					}
				}
			}(c.with("resourceVersion", versions[w]))
		}
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				waiting = false
			case m := <-messages:
				if object, ok := m.event["object"].(fields); ok {
					versions[m.from] = resourceVersion(object)
					stamp(m.event, m.from.name)
					emit(out, m.event)
				}
				if m.event["type"] == "ERROR" {
					return
				}
				watching[m.from] = m.event != nil
			}
		}
	}
}
