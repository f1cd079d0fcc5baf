package kube

import (
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// Request is a call to the Kubernetes API, with its path taken apart.
type Request struct {
	Method, Path, Accept string
	Query                url.Values
	// Cluster is the x of kcp's /clusters/x.
	Cluster string
	// Resource is empty for discovery and other paths that name no objects.
	Group, Version, Namespace, Resource, Name, Subresource string
	// Body is what a write sent.
	Body []byte
	// Status is the answer's code, or 0 while there is none.
	Status int
}

// ParseRequest takes r's URL apart. It does not read the body.
func ParseRequest(r *http.Request) Request {
	q := Request{Method: r.Method, Path: r.URL.Path, Accept: r.Header.Get("Accept"), Query: r.URL.Query()}
	parts := strings.Split(strings.Trim(q.Path, "/"), "/")
	next := func() (part string) {
		if len(parts) > 0 {
			part, parts = parts[0], parts[1:]
		}
		return part
	}
	if len(parts) > 4 && parts[0] == "services" {
		parts = parts[4:]
	}
	first := next()
	if first == "clusters" {
		q.Cluster, first = next(), next()
	}
	if first == "apis" {
		q.Group = next()
	} else if first != "api" {
		return q
	}
	q.Version = next()
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		q.Namespace, parts = parts[1], parts[2:]
	}
	q.Resource, q.Name, q.Subresource = next(), next(), next()
	return q
}

// IsWatch reports whether the request opens a watch.
func (r Request) IsWatch() bool {
	watch, _ := strconv.ParseBool(r.Query.Get("watch"))
	return watch
}

// IsWrite reports whether the request asks to change something. Dry runs,
// access reviews and Leases, which an idle leader renews, do not count.
func (r Request) IsWrite() bool {
	return r.Method != http.MethodGet && !r.Query.Has("dryRun") && !strings.Contains(string(r.Body), `"dryRun":["All"]`) &&
		r.Group != "coordination.k8s.io" && r.Group != "authorization.k8s.io" && r.Group != "authentication.k8s.io"
}

func (r Request) String() string {
	return r.Method + " " + path.Clean(r.Path) + " " + strconv.Itoa(r.Status)
}
