package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	group        = "clusters.openmcp.cloud"
	apiVersion   = group + "/v1alpha1"
	laterVersion = group + "/v1beta1"
	namespace    = "team"

	clusterKind, requestKind = "Cluster", "ClusterRequest"
)

var (
	ctx   = context.Background()
	home  = abi.Target{Host: true}
	kinds = []string{clusterKind, requestKind}
)

func refOf(kind, name string) abi.Ref {
	return abi.Ref{Target: home, APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
}

func plural(kind string) string { return strings.ToLower(kind) + "s" }

// server is a stand-in for an API server: the world in memory behind HTTP, with
// watches that deliver only when they are told to.
type server struct {
	*memory.World

	mu sync.Mutex
	// version counts the changes, as the world does. A watch from before compacted has expired.
	version, compacted uint64
	events             []event
	// unserved is the kind, if any, that is served only in laterVersion.
	unserved string
}

type event struct {
	kind    string
	version uint64
	line    []byte
}

// publish turns the world's latest changes into events, and returns them.
func (s *server) publish() []memory.Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := s.Changes()
	for _, change := range changes {
		s.version++
		verb, o := "MODIFIED", change.After
		if o == nil {
			verb, o = "DELETED", new(*change.Before)
			o.ResourceVersion = strconv.FormatUint(s.version, 10)
		}
		s.events = append(s.events, event{o.Kind, s.version, object.Encode(map[string]any{"type": verb, "object": o})})
	}
	return changes
}

func (s *server) live(kind, name string) *object.Object {
	live, _ := s.Get(ctx, refOf(kind, name)) // the home is always reachable
	return live
}

func (s *server) all(kind string) []*object.Object {
	objects, _ := s.List(ctx, refOf(kind, ""), nil)
	return objects
}

// link is one host's way to the server. Its lock is the server's.
type link struct {
	*server
	// late and refused say, by kind, that events are held back and that lists and watches get 429.
	late, refused map[string]bool
	watches       []*watch
	// writing wraps each write, and may fail it.
	writing func(send func()) error
}

// watch is the body of a watch's answer.
type watch struct {
	kind     string
	position uint64
	ctx      context.Context
	lines    chan []byte
	rest     []byte
}

func (w *watch) Read(into []byte) (int, error) {
	if len(w.rest) == 0 {
		select {
		case w.rest = <-w.lines:
		case <-w.ctx.Done():
		}
		if len(w.rest) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(into, w.rest)
	w.rest = w.rest[n:]
	return n, nil
}

func (*watch) Close() error { return nil }

// deliver sends up to limit events on each watch that is selected.
func (l *link) deliver(limit int, selected func(kind string) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watches = slices.DeleteFunc(l.watches, func(w *watch) bool { return w.ctx.Err() != nil })
	for _, w := range l.watches {
		var batch []byte
		first, _ := slices.BinarySearchFunc(l.events, w.position+1, func(e event, version uint64) int { return int(e.version) - int(version) })
		for i, left := first, limit; i < len(l.events) && left > 0 && selected(w.kind); i++ {
			if e := l.events[i]; e.kind == w.kind {
				batch, w.position, left = append(batch, e.line...), e.version, left-1
			}
		}
		if batch != nil {
			w.lines <- batch
		}
	}
}

// cut ends the watches on a kind.
func (l *link) cut(kind string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watches = slices.DeleteFunc(l.watches, func(w *watch) bool {
		if w.kind == kind {
			close(w.lines)
		}
		return w.kind == kind
	})
}

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	l.mu.Lock()
	unserved := l.unserved
	l.mu.Unlock()
	path := strings.TrimPrefix(r.URL.Path, "/apis/")
	switch path {
	case "/api":
		return reply(map[string]any{"versions": []string{"v1"}}, nil), nil
	case group:
		return reply(map[string]any{"versions": []map[string]string{{"groupVersion": apiVersion}, {"groupVersion": laterVersion}}}, nil), nil
	case apiVersion, laterVersion:
		var resources []map[string]any
		for _, kind := range kinds {
			if (kind == unserved) == (path == laterVersion) {
				resources = append(resources, map[string]any{"name": plural(kind), "kind": kind, "namespaced": true}, map[string]any{"name": plural(kind) + "/status"})
			}
		}
		return reply(map[string]any{"kind": "APIResourceList", "resources": resources}, nil), nil
	}
	parts := append(strings.Split(strings.Replace(path, "/namespaces/"+namespace, "", 1), "/"), "", "", "", "")
	i := slices.IndexFunc(kinds, func(kind string) bool { return plural(kind) == parts[2] })
	if i < 0 || (kinds[i] == unserved) != strings.HasPrefix(path, laterVersion) {
		recorder := httptest.NewRecorder()
		http.NotFound(recorder, r)
		return recorder.Result(), nil
	}
	switch ref := refOf(kinds[i], parts[3]); {
	case ref.Name == "":
		return l.collection(r, ref.Kind), nil
	case r.Method != http.MethodGet:
		var response *http.Response
		if err := l.writing(func() { response = reply(l.write(r, ref, parts[4] == "status")) }); err != nil {
			return nil, err
		}
		return response, nil
	case l.live(ref.Kind, ref.Name) == nil:
		return reply(nil, apierrors.NewNotFound(schema.GroupResource{Group: group, Resource: parts[2]}, ref.Name)), nil
	default:
		found := *l.live(ref.Kind, ref.Name)
		found.APIVersion = parts[0] + "/" + parts[1]
		return reply(&found, nil), nil
	}
}

func (l *link) collection(r *http.Request, kind string) *http.Response {
	l.mu.Lock()
	defer l.mu.Unlock()
	from, _ := strconv.ParseUint(r.URL.Query().Get("resourceVersion"), 10, 64)
	switch {
	case l.refused[kind]:
		return reply(nil, apierrors.NewTooManyRequests("not now", 1))
	case !r.URL.Query().Has("watch"):
		return reply(map[string]any{"metadata": map[string]string{"resourceVersion": fmt.Sprint(l.version)}, "items": l.all(kind)}, nil)
	case from < l.compacted:
		return reply(map[string]any{"type": "ERROR", "object": map[string]string{"kind": "Status", "message": "too old"}}, nil)
	}
	w := &watch{kind: kind, position: from, ctx: r.Context(), lines: make(chan []byte, 16)}
	l.watches = append(l.watches, w)
	return &http.Response{StatusCode: http.StatusOK, Body: w}
}

func (s *server) write(r *http.Request, ref abi.Ref, status bool) (any, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	s.Now = time.Now()
	manager := r.URL.Query().Get("fieldManager")
	switch {
	case r.Method == http.MethodDelete:
		left, err := s.Delete(ctx, ref, gjson.GetBytes(body, "preconditions.uid").Str, gjson.GetBytes(body, "preconditions.resourceVersion").Str)
		if left == nil {
			return map[string]string{"kind": "Status"}, err
		}
		return left, err
	case r.Header.Get("Content-Type") == "application/merge-patch+json":
		return s.Patch(ctx, ref, manager, body)
	}
	o, err := object.Decode(body)
	if err != nil {
		return nil, err
	}
	return s.Apply(ctx, ref, engine.Apply{Object: o, Manager: manager, Status: status, Create: o.UID == "" && o.ResourceVersion != ""})
}

func reply(body any, err error) *http.Response {
	recorder := httptest.NewRecorder()
	if err != nil {
		refusal, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok {
			refusal = apierrors.NewInternalError(err)
		}
		refusal.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		recorder.WriteHeader(int(refusal.ErrStatus.Code))
		body = refusal.ErrStatus
	}
	_, _ = recorder.Write(object.Encode(body))
	return recorder.Result()
}
