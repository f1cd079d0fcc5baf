package target

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
func (s *Session) List(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	ref.Name = ""
	l, err := s.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	return s.collect(ctx, l, filter, nil)
}

// collect lists a scope from the cache. It fetches the stubs, and the objects on which a census, if given, disagrees.
func (s *Session) collect(ctx context.Context, l located, filter *object.Filter, counted map[key]*object.Object) (objects []*object.Object, _ error) {
	fetched := map[key]bool{}
	l.mu.Lock()
	s.subscribe(dependency{l.kind, l.at, true, filter})
	for at, o := range counted {
		if o != nil && filter.MatchesMeta(o) && !object.Same(o, l.objects[at].Object) {
			fetched[at] = true
		}
	}
	for at, cached := range l.objects {
		switch {
		case !l.at.holds(at) || !cached.passes(filter):
		case cached.stub || counted != nil && !object.Same(counted[at], cached.Object):
			fetched[at] = true
		default:
			objects = append(objects, cached.Object)
		}
	}
	l.mu.Unlock()
	for l.at = range fetched {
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
	before, position, gone := l.objects[l.at], l.version, l.gone[l.at]
	l.mu.Unlock()
	live, err := s.fetch(ctx, l.cluster, l.served, l.at)
	switch {
	case err != nil:
		return nil, err
	case live != nil:
		l.learn(l.at, live, false)
	case before.Object != nil:
		l.forget(l.at, before.UID)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.censuses {
		c.correct(l.at, live)
	}
	// No event will bring a version that the cache has passed. The server has gone back, as when etcd is restored.
	if live != nil && !object.Same(live, before.Object) &&
		(live.Version() <= position || before.Object != nil && live.Version() < before.Version() || live.UID == gone) {
		l.relist()
	}
	return live, nil
}

func (s *Session) fetch(ctx context.Context, c *cluster, r resource, at key) (*object.Object, error) {
	s.waitingFor(c)
	body, err := c.do(ctx, request{method: http.MethodGet, path: r.path(at)})
	switch {
	case pathMissing(err):
		return nil, c.whyMissing(ctx, r.kindKey)
	case apierrors.IsNotFound(err):
		return nil, nil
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
