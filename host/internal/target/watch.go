package target

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	kcpapis "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
)

const (
	pageSize = 200
	// A kind that fails is tried again at growing intervals. One that is not
	// served is also tried whenever a CRD or an APIBinding changes.
	firstRetry    = 100 * time.Millisecond
	slowestRetry  = 5 * time.Second
	slowestSearch = 2 * time.Minute
)

var (
	crdKind     = kindKey{"apiextensions.k8s.io/v1", "CustomResourceDefinition"}
	bindingKind = kindKey{kcpapis.SchemeGroupVersion.String(), "APIBinding"}

	errNotJSON = errors.New("the server's answer is not what an API server sends")
	// An API server sends no duplicate names, and looking for them is slow.
	fromServer = jsontext.AllowDuplicateNames(true)
)

// resource is how a kind is served.
type resource struct {
	kindKey
	plural                string
	namespaced, hasStatus bool
}

func groupPath(apiVersion string) string {
	if strings.Contains(apiVersion, "/") {
		return "/apis/" + apiVersion
	}
	return "/api/" + apiVersion
}

// prefix selects a workspace behind an APIExport's endpoint.
func prefix(logical string) string {
	if logical == "" {
		return ""
	}
	return "/clusters/" + logical
}

func (r resource) path(at key) string {
	path := prefix(at.logical) + groupPath(r.apiVersion)
	if r.namespaced && at.namespace != "" {
		path += "/namespaces/" + url.PathEscape(at.namespace)
	}
	if path += "/" + url.PathEscape(r.plural); at.name != "" {
		path += "/" + url.PathEscape(at.name)
	}
	return path
}

// everything is the scope of a connection's lists and watches.
func (c *cluster) everything() key {
	if c.endpoint != "" {
		return key{logical: "*"}
	}
	return key{}
}

// run lists and watches until ctx ends.
func (k *kind) run(ctx context.Context) {
	c, synced := k.cluster, false
	for failures := 0; ctx.Err() == nil; failures++ {
		r, version, err := k.list(ctx)
		if err == nil {
			if synced = true; failures > 0 {
				c.kick() // what failed with this kind may be back too
			}
			began := time.Now()
			if err = k.follow(ctx, r, version); time.Since(began) > time.Second {
				failures = 0
			}
			if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
				err = nil
			}
		}
		// One failure is no news. Nor is an outage of the hosting cluster: no status could say so.
		missing := unserved(err)
		k.mu.Lock()
		if awaited := k.attempt != nil; err != nil && (awaited || !synced || failures > 0 && (c.credentials.remote() || missing || apierrors.IsForbidden(err))) {
			k.settle(err)
		}
		k.mu.Unlock()
		slowest := slowestRetry
		if optional := k.kindKey == crdKind || k.kindKey == bindingKind; c.endpoint == "" && (missing || optional && apierrors.IsForbidden(err)) {
			slowest = slowestSearch
			c.hints.Do(c.watchForKinds)
		}
		select {
		case <-time.After(min(firstRetry<<min(failures, 12), slowest)):
		case <-k.kicked:
			failures = min(failures, 1)
		case <-ctx.Done():
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.settle(context.Canceled)
}

func (c *cluster) watchForKinds() {
	hints := []kindKey{crdKind}
	if c.inKCP {
		hints = append(hints, bindingKind)
	}
	for _, id := range hints {
		k := c.watch(id)
		k.mu.Lock()
		k.hint = true
		k.mu.Unlock()
		k.release()
	}
}

// kick makes each kind that is failing try again now. Its readers wait for the outcome.
func (c *cluster) kick() {
	for _, k := range c.allKinds() {
		k.mu.Lock()
		if k.err != nil && k.attempt == nil {
			k.attempt = make(chan struct{})
		}
		if k.attempt != nil {
			select {
			case k.kicked <- struct{}{}:
			default:
			}
		}
		k.mu.Unlock()
	}
}

func (k *kind) accept(as string) string {
	if !k.metadataOnly() {
		return ""
	}
	return metadataAs(as)
}

func metadataAs(kind string) string {
	return "application/json;as=" + kind + ";g=meta.k8s.io;v=v1,application/json"
}

// list fills the cache.
func (k *kind) list(ctx context.Context) (r resource, version string, err error) {
	c := k.cluster
	if r, err = c.discover(ctx, k.kindKey); err != nil {
		return r, "", err
	}
	k.beginList()
	listed := map[key]entry{}
	version, err = c.pages(ctx, r.path(c.everything()), k.accept("PartialObjectMetadataList"), func(o *object.Object) {
		k.mu.Lock()
		defer k.mu.Unlock()
		at := k.keyOf(o)
		listed[at] = k.watched(at, o)
	})
	if apierrors.IsNotFound(err) && c.endpoint != "" {
		err = engine.ErrNotServed // a virtual workspace answers so until a consumer's objects reach it
	} else if apierrors.IsNotFound(err) {
		err = c.whyMissing(ctx, k.kindKey)
	}
	if err != nil {
		return r, "", err
	}
	number, _ := strconv.ParseUint(version, 10, 64) // without an order, the cache goes by the watch alone
	k.replace(listed, number, r)
	return r, version, nil
}

// pages calls found for each object of a list, and returns the list's version.
// It uses plain pages: watch-list does not complete on kcp.
func (c *cluster) pages(ctx context.Context, path, accept string, found func(*object.Object)) (version string, _ error) {
	for query := (url.Values{"limit": {strconv.Itoa(pageSize)}}); ; {
		body, err := c.do(ctx, request{method: http.MethodGet, path: path, query: query, accept: accept})
		if err != nil {
			return "", err
		}
		var page struct {
			Metadata struct {
				ResourceVersion string `json:"resourceVersion"`
				Continue        string `json:"continue"`
			} `json:"metadata"`
			Items []object.Object `json:"items"`
		}
		if json.Unmarshal(body, &page, fromServer) != nil {
			return "", errNotJSON
		}
		for _, o := range page.Items {
			found(&o)
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// scan is pages for the metadata alone.
func (c *cluster) scan(ctx context.Context, path string, found func(*object.Object)) (version string, _ error) {
	return c.pages(ctx, path, metadataAs("PartialObjectMetadataList"), found)
}

// follow watches from a version until that fails, or the cache is found to be wrong.
func (k *kind) follow(ctx context.Context, r resource, version string) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	k.mu.Lock()
	k.relist = cancel
	k.mu.Unlock()
	for err == nil {
		began, from := time.Now(), version
		if version, err = k.stream(ctx, r, version); err == nil && version == from && time.Since(began) < time.Second {
			err = errors.New("the server ends each watch at once")
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (k *kind) stream(ctx context.Context, r resource, version string) (string, error) {
	seconds := 300 + rand.IntN(300)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+writeTimeout)
	defer cancel()
	silence := time.AfterFunc(readTimeout, cancel)
	response, err := k.cluster.send(ctx, request{
		method: http.MethodGet, path: r.path(k.cluster.everything()), accept: k.accept("PartialObjectMetadata"),
		query: url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {version}, "timeoutSeconds": {strconv.Itoa(seconds)}},
	})
	if silence.Stop(); errors.Is(err, context.Canceled) {
		err = unanswered(context.DeadlineExceeded)
	}
	if err != nil {
		return version, err
	}
	defer response.Body.Close()
	for decoder := jsontext.NewDecoder(response.Body, fromServer); ; {
		var event struct {
			Type   string         `json:"type"`
			Object *object.Object `json:"object"`
		}
		if json.UnmarshalDecode(decoder, &event) != nil || event.Object == nil {
			return version, ctx.Err() // the next watch finds out whether the server is still there
		}
		if event.Type == "ERROR" {
			return version, apierrors.NewResourceExpired(event.Object.Get("message").Str)
		}
		if version = event.Object.ResourceVersion; event.Type != "BOOKMARK" {
			k.observe(event.Object, event.Type == "DELETED")
		}
	}
}
