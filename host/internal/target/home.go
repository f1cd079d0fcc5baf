package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	kcpapis "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// Source is a kind of parent, and where those live.
type Source struct {
	Home             config.Home
	APIVersion, Kind string
}

// Address names a parent of a Source. Behind an APIExport, equal names in
// different workspaces are different parents.
type Address struct{ Endpoint, Workspace, Namespace, Name string }

// HomeOf returns the target that holds a parent.
func (src Source) HomeOf(a Address) abi.Target {
	home := src.Home.Target
	home.Path, home.Anchor = cmp.Or(a.Workspace, home.Path), abi.Anchor{}
	return home
}

// endpoints returns the URLs of an export's virtual workspace or, for any other home, one empty string.
func (s *Session) endpoints(ctx context.Context, home config.Home) (urls []string, _ error) {
	if home.Export == "" {
		return []string{""}, nil
	}
	slice, err := s.Get(ctx, abi.Ref{Target: home.Target, APIVersion: kcpapis.SchemeGroupVersion.String(), Kind: "APIExportEndpointSlice", Name: home.Export})
	if slice == nil {
		return nil, err
	}
	for _, url := range slice.Get("status.endpoints.#.url").Array() {
		urls = append(urls, url.Str)
	}
	return urls, nil
}

func (s *Session) connectHome(ctx context.Context, home config.Home, endpoint string) (*cluster, error) {
	if endpoint != "" {
		return s.connect(ctx, home.Target, clusterKey{endpoint: endpoint})
	}
	where, err := s.resolve(ctx, home.Target)
	return where.cluster, err
}

// Parent reads a parent, and returns nil for one that is absent. From then on,
// the Session reaches the parent's home as it reached the parent.
func (s *Session) Parent(ctx context.Context, src Source, a Address) (*object.Object, error) {
	home := src.HomeOf(a)
	endpoints, err := s.endpoints(ctx, src.Home)
	if !slices.Contains(endpoints, a.Endpoint) {
		return nil, ignoreAbsent(err)
	}
	c, err := s.connectHome(ctx, src.Home, a.Endpoint)
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	s.remember(home, place{c, a.Workspace})
	parent, err := s.Get(ctx, abi.Ref{Target: home, APIVersion: src.APIVersion, Kind: src.Kind, Namespace: a.Namespace, Name: a.Name})
	return parent, ignoreAbsent(err)
}

func ignoreAbsent(err error) error {
	if errors.Is(err, engine.ErrGone) || errors.Is(err, engine.ErrNotServed) {
		return nil
	}
	return err
}

// watches opens the watch on a Source at each of its endpoints, and waits for their first lists.
func (s *Session) watches(ctx context.Context, src Source, opened func(*kind)) error {
	endpoints, err := s.endpoints(ctx, src.Home)
	var kinds []*kind
	for _, endpoint := range endpoints {
		c, failed := s.connectHome(ctx, src.Home, endpoint)
		if err = errors.Join(err, failed); failed == nil {
			k := s.watch(c, kindKey{src.APIVersion, src.Kind})
			kinds = append(kinds, k)
			opened(k)
		}
	}
	for _, k := range kinds {
		if failed := s.await(ctx, k, true); failed != nil {
			err = errors.Join(err, failed)
		}
	}
	return err
}

func (k *kind) address(at key) Address {
	return Address{k.cluster.endpoint, at.logical, at.namespace, at.name}
}

// Parents lists the parents of a Source, sorted. A kind or a home that does not exist has none.
func (s *Session) Parents(ctx context.Context, src Source) (addresses []Address, _ error) {
	var kinds []*kind
	if err := ignoreAbsent(s.watches(ctx, src, func(k *kind) { kinds = append(kinds, k) })); err != nil {
		return nil, fmt.Errorf("list %s on %s: %w", src.Kind, src.Home.Target, err)
	}
	for _, k := range kinds {
		k.mu.Lock()
		for at := range k.objects {
			addresses = append(addresses, k.address(at))
		}
		k.mu.Unlock()
	}
	slices.SortFunc(addresses, func(a, b Address) int {
		return cmp.Or(cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return addresses, nil
}

// Follower reports the parents of a Source as they appear, through changes of
// its kubeconfig and of its export's endpoints.
type Follower struct {
	woken   chan struct{}
	settled atomic.Bool
}

// Follow calls found for each parent that exists, and again for each change,
// until ctx ends. found must not block or use the World. report is told why
// the parents cannot be watched, or nil, after each change in that.
func (w *World) Follow(ctx context.Context, src Source, identity string, found func(Address), report func(error)) *Follower {
	f := &Follower{woken: make(chan struct{}, 1)}
	go func() {
		subscriber := NewSubscriber(f.Refresh)
		defer subscriber.Close()
		attached := map[*kind]bool{}
		defer func() { f.detach(attached, nil) }()
		for ctx.Err() == nil {
			current := map[*kind]bool{}
			session := w.Begin(subscriber, Options{Identity: identity, Waiting: func() { f.settled.Store(true) }})
			err := session.watches(ctx, src, func(k *kind) {
				if current[k] = true; !attached[k] {
					f.attach(k, found)
				}
			})
			session.End()
			f.detach(attached, current)
			if attached = current; ctx.Err() == nil {
				report(err)
			}
			f.settled.Store(true)
			select {
			case <-f.woken:
			case <-ctx.Done():
			}
		}
	}()
	return f
}

// Refresh makes the Follower resolve its home again.
func (f *Follower) Refresh() {
	select {
	case f.woken <- struct{}{}:
	default:
	}
}

// Settled reports whether the first list has ended, or waits for another cluster.
func (f *Follower) Settled() bool { return f.settled.Load() }

func (f *Follower) attach(k *kind, found func(Address)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.listeners[f] = func(at key) { found(k.address(at)) }
	for at := range k.objects {
		found(k.address(at))
	}
}

func (f *Follower) detach(attached, keep map[*kind]bool) {
	for k := range attached {
		if !keep[k] {
			k.mu.Lock()
			delete(k.listeners, f)
			k.mu.Unlock()
		}
	}
}
