package target

import (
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

// located is a Ref with its cache and its URL.
type located struct {
	*kind
	served resource
	at     key
}

// locate waits for the first list of a Ref's kind. One that failed then fails at once.
func (s *Session) locate(ctx context.Context, ref abi.Ref) (located, error) {
	where, err := s.resolve(ctx, ref.Target)
	if err != nil {
		return located{}, err
	}
	k := s.watch(where.cluster, kindKey{ref.APIVersion, ref.Kind})
	err = s.await(ctx, k, false)
	k.mu.Lock()
	defer k.mu.Unlock()
	l := located{k, k.resource, key{where.logical, ref.Namespace, ref.Name}}
	if err == nil && !l.served.namespaced {
		l.at.namespace = ""
	}
	return l, err
}

// await returns a kind's state. The subscriber is woken when a failure ends
// and, with always, on any change of state.
func (s *Session) await(ctx context.Context, k *kind, always bool) error {
	k.mu.Lock()
	if attempt := k.attempt; attempt != nil {
		k.mu.Unlock()
		s.waitingFor(k.cluster)
		select {
		case <-attempt:
		case <-ctx.Done():
			return ctx.Err()
		}
		k.mu.Lock()
	}
	defer k.mu.Unlock()
	if k.err != nil || always {
		s.subscribe(dependency{kind: k})
	}
	return k.err
}

// Namespaced reports the scope of a kind.
func (s *Session) Namespaced(ctx context.Context, ref abi.Ref) (bool, error) {
	l, err := s.locate(ctx, ref)
	return l.served.namespaced, err
}

// Get reads from the cache.
func (s *Session) Get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	if s.direct != nil {
		return s.direct.Get(ctx, ref)
	}
	l, err := s.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	s.subscribe(dependency{kind: l.kind, at: l.at})
	cached := l.objects[l.at]
	l.mu.Unlock()
	if cached.stub {
		return s.refresh(ctx, l)
	}
	return cached.Object, nil
}

// List reads from the cache.
func (s *Session) List(ctx context.Context, ref abi.Ref, filter *object.Filter) (objects []*object.Object, _ error) {
	ref.Name = ""
	l, err := s.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	var stubs []key
	l.mu.Lock()
	s.subscribe(dependency{l.kind, l.at, true, filter})
	for at, cached := range l.objects {
		switch {
		case !l.at.holds(at) || !cached.passes(filter):
		case cached.stub:
			stubs = append(stubs, at)
		default:
			objects = append(objects, cached.Object)
		}
	}
	l.mu.Unlock()
	for _, l.at = range stubs {
		live, err := s.refresh(ctx, l)
		if err != nil {
			return nil, err
		}
		if live != nil && filter.Matches(live) {
			objects = append(objects, live)
		}
	}
	object.Sort(objects)
	return objects, nil
}

// refresh reads an object from the server, and brings the cache up to date.
func (s *Session) refresh(ctx context.Context, l located) (*object.Object, error) {
	l.mu.Lock()
	before := l.objects[l.at]
	l.mu.Unlock()
	live, err := s.fetch(ctx, l.cluster, l.served, l.at)
	switch {
	case live != nil:
		l.learn(l.at, live)
	case err == nil && before.Object != nil:
		l.forget(l.at, before.UID)
	}
	return live, err
}

func (s *Session) fetch(ctx context.Context, c *cluster, r resource, at key) (*object.Object, error) {
	s.waitingFor(c)
	body, err := c.do(ctx, request{method: http.MethodGet, path: r.path(at)})
	status, _ := errors.AsType[*apierrors.StatusError](err)
	switch {
	case apierrors.IsNotFound(err) && status.ErrStatus.Kind == "Status":
		return nil, nil
	case apierrors.IsNotFound(err):
		return nil, c.notServed(ctx)
	case err != nil:
		return nil, err
	}
	return decode(body)
}

func decode(body []byte) (*object.Object, error) {
	o, err := object.Decode(body, fromServer)
	if err != nil || o.Kind == "" {
		return nil, errNotJSON // the decoder's error could quote a Secret
	}
	return o, nil
}

// Confirm reads from the server, in whichever version of the kind it serves.
func (s *Session) Confirm(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	l, err := s.locate(ctx, ref)
	if err == nil {
		return s.refresh(ctx, l)
	}
	if !errors.Is(err, engine.ErrNotServed) || ref.Group() == "" {
		return nil, err
	}
	s.waitingFor(l.cluster)
	r, err := l.cluster.anyVersion(ctx, l.at.logical, ref)
	if err != nil {
		return nil, err
	}
	return s.fetch(ctx, l.cluster, r, l.at)
}

// anyVersion finds a version of a Ref's group that has its kind.
func (c *cluster) anyVersion(ctx context.Context, logical string, ref abi.Ref) (resource, error) {
	body, err := c.do(ctx, request{method: http.MethodGet, path: prefix(logical) + "/apis/" + ref.Group()})
	if apierrors.IsNotFound(err) {
		return resource{}, c.notServed(ctx)
	} else if err != nil {
		return resource{}, err
	}
	for _, version := range gjson.GetBytes(body, "versions.#.groupVersion").Array() {
		if ref.APIVersion = version.Str; object.Validate(ref, true) != nil || !strings.Contains(version.Str, "/") {
			return resource{}, errNotJSON
		}
		if r, err := c.discover(ctx, kindKey{ref.APIVersion, ref.Kind}); !errors.Is(err, engine.ErrNotServed) {
			return r, err
		}
	}
	return resource{}, engine.ErrNotServed
}
