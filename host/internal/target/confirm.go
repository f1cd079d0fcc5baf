package target

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	// A census answers for censusShare times as long as it took. Lists then take
	// at most a fixed part of the time, however many passes delete.
	censusShare  = 4
	oldestCensus = 5 * time.Second
	// A request for one object costs about as much as this many in a census.
	objectsPerRequest = 16
)

// census is what the server has said of the objects of a kind, in one scope.
// It tells which entries of the cache are true. Its kind's lock guards objects.
type census struct {
	scope   key
	began   time.Time
	done    chan struct{}
	err     error
	objects map[key]*object.Object
}

// correct takes a later answer about one object.
func (c *census) correct(at key, live *object.Object) {
	if c.objects != nil && c.scope.holds(at) {
		c.objects[at] = live
	}
}

// Confirm reads from the server, in whichever version of the kind it serves.
func (s *Session) Confirm(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	l, err := s.relocate(ctx, ref)
	if errors.Is(err, engine.ErrVersion) {
		s.waitingFor(l.cluster)
		r, err := l.cluster.anyVersion(ctx, l.at.logical, l.kindKey)
		if err != nil {
			return nil, err
		}
		return s.fetch(ctx, l.cluster, r, l.at)
	} else if err != nil {
		return nil, err
	}
	if s.confirmsMany(l.kind) {
		all := l
		all.at = key{logical: l.at.logical}
		counted, err := s.census(ctx, all)
		if err != nil {
			return nil, err
		}
		l.mu.Lock()
		cached := l.objects[l.at]
		agreed := object.Same(counted[l.at], cached.Object) && !cached.stub
		l.mu.Unlock()
		if agreed {
			return cached.Object, nil
		}
	}
	return s.refresh(ctx, l)
}

// confirmsMany counts a request, and reports whether a census of the kind would by now have been cheaper.
func (s *Session) confirmsMany(k *kind) bool {
	k.mu.Lock()
	size := len(k.objects)
	k.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.confirmed == nil {
		s.confirmed = map[*kind]int{}
	}
	s.confirmed[k]++
	return s.confirmed[k] > objectsPerRequest+size/objectsPerRequest
}

// ConfirmList lists what the server has.
func (s *Session) ConfirmList(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	ref.Name = ""
	l, err := s.relocate(ctx, ref)
	if err != nil {
		return nil, err
	}
	counted, err := s.census(ctx, l)
	if err != nil {
		return nil, err
	}
	return s.collect(ctx, l, filter, counted)
}

// relocate is locate, without taking the cache's word that a kind or a workspace does not exist.
func (s *Session) relocate(ctx context.Context, ref abi.Ref) (located, error) {
	l, err := s.locate(ctx, ref)
	switch {
	case errors.Is(err, engine.ErrGone):
		if live, failed := s.Confirm(ctx, workspaceOf(ref.Target)); live == nil {
			return l, cmp.Or(failed, err)
		}
	case errors.Is(err, engine.ErrNotServed):
		s.waitingFor(l.cluster)
		if _, failed := l.cluster.discover(ctx, l.kindKey); failed != nil && !errors.Is(failed, engine.ErrVersion) {
			return l, failed
		}
		// A virtual workspace has kinds in its discovery that it does not list, so its next answer stands.
		if l.cluster.kick(); l.cluster.endpoint != "" {
			return s.locate(ctx, ref)
		}
	default:
		return l, err
	}
	if l, err = s.locate(ctx, ref); ignoreAbsent(err) == nil && err != nil {
		err = errors.New("the server has it, and the host has yet to see it")
	}
	return l, err
}

// census returns one that began after the cause of the pass. Passes share it.
func (s *Session) census(ctx context.Context, l located) (map[key]*object.Object, error) {
	s.waitingFor(l.cluster)
	for {
		l.mu.Lock()
		c := l.censuses[l.at]
		fresh := c == nil || c.objects != nil && !c.began.After(s.Since)
		if fresh {
			c = &census{scope: l.at, began: time.Now(), done: make(chan struct{})}
			l.censuses[l.at] = c
			go l.count(c)
		}
		l.mu.Unlock()
		select {
		case <-c.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if fresh || c.began.After(s.Since) {
			return c.objects, c.err
		}
	}
}

func (l located) count(c *census) {
	defer close(c.done)
	objects := map[key]*object.Object{}
	_, err := l.cluster.scan(l.cluster.ctx, l.served.path(c.scope), func(o *object.Object) {
		o.APIVersion, o.Kind = l.apiVersion, l.name
		objects[key{c.scope.logical, o.Namespace, o.Name}] = stubOf(o)
	})
	if apierrors.IsNotFound(err) {
		err = l.cluster.whyMissing(l.cluster.ctx, l.kindKey)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.err = err; err != nil {
		delete(l.censuses, c.scope)
		return
	}
	c.objects = objects
	time.AfterFunc(min(censusShare*time.Since(c.began), oldestCensus), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.censuses[c.scope] == c {
			delete(l.censuses, c.scope)
		}
	})
}
