// Package target is the world of live clusters and kcp workspaces. It shares
// connections and watches between passes, and wakes a parent when something
// that its last pass read has changed.
package target

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// idleAfter is the least time that an unused watch or connection stays open.
const idleAfter = 15 * time.Second

// World holds every open connection.
type World struct {
	ctx     context.Context
	hosting *rest.Config

	mu          sync.Mutex
	connections map[string]Connection
	clusters    map[clusterKey]*cluster
}

// clusterKey tells connections apart. Changed credentials, and a workspace
// that was made again, get a new connection, and the old one falls idle.
type clusterKey struct {
	credentials credentials
	// path is a workspace, and incarnation its UID.
	path, incarnation string
	// endpoint is the URL of an APIExport's virtual workspace.
	endpoint string
}

// cluster is one connection, with the watches on it.
type cluster struct {
	*client
	clusterKey
	ctx  context.Context
	stop context.CancelFunc
	use  usage

	mu    sync.Mutex
	kinds map[kindKey]*kind
	hints sync.Once
}

type kindKey struct{ apiVersion, name string }

// usage counts the sessions that hold something. Its owner's lock guards it.
type usage struct {
	sessions int
	idle     bool
}

func (u *usage) hold() { u.sessions, u.idle = u.sessions+1, false }

// expired reports whether this is the second sweep in a row to find no use.
func (u *usage) expired(inUse bool) bool {
	wasIdle := u.idle
	u.idle = u.sessions == 0 && !inUse
	return wasIdle && u.idle
}

// NewWorld returns a World around the hosting cluster. It closes when ctx ends.
func NewWorld(ctx context.Context, hosting *rest.Config) *World {
	w := &World{ctx: ctx, hosting: hosting, clusters: map[clusterKey]*cluster{}}
	go func() {
		for ticks := time.Tick(idleAfter); ; {
			select {
			case <-ticks:
				w.sweep()
			case <-ctx.Done():
				return
			}
		}
	}()
	return w
}

// SetConnections replaces the named connections, for sessions that begin later.
func (w *World) SetConnections(connections map[string]Connection) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connections = connections
}

// Unhealthy returns why the hosting cluster does not answer, or nil.
func (w *World) Unhealthy() error {
	w.mu.Lock()
	c := w.clusters[clusterKey{}]
	w.mu.Unlock()
	if c == nil {
		return nil
	}
	return c.lastFailure()
}

// Watches returns the number of open connections and of watches on them.
func (w *World) Watches() (connections, watches int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.clusters {
		watches += len(c.allKinds())
	}
	return len(w.clusters), watches
}

// open returns the connection for a key, held for one session.
func (w *World) open(key clusterKey, configure func() (*rest.Config, error)) (*cluster, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.clusters[key]
	if c == nil {
		settings, err := configure()
		if err != nil {
			return nil, err
		}
		client, err := newClient(settings, key)
		if err != nil {
			return nil, err
		}
		c = &cluster{client: client, clusterKey: key, kinds: map[kindKey]*kind{}}
		c.ctx, c.stop = context.WithCancel(w.ctx)
		w.clusters[key] = c
	}
	c.use.hold()
	return c, nil
}

func (w *World) sweep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, c := range w.clusters {
		if c.use.expired(c.sweep()) {
			delete(w.clusters, key)
			c.stop()
			c.http.CloseIdleConnections()
		}
	}
}

// sweep stops the watches that nothing depends on, and reports whether any is still needed.
func (c *cluster) sweep() (inUse bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, k := range c.kinds {
		needed, hint := k.dependents()
		if k.use.expired(needed || hint) {
			delete(c.kinds, key)
			k.stop()
		}
		inUse = inUse || needed
	}
	return inUse
}

// watch returns the watch on a kind, held for one session.
func (c *cluster) watch(key kindKey) *kind {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.kinds[key]
	if k == nil {
		k = newKind(c, key)
		c.kinds[key] = k
	}
	k.use.hold()
	return k
}

func (k *kind) release() {
	k.cluster.mu.Lock()
	defer k.cluster.mu.Unlock()
	k.use.sessions--
}

func (c *cluster) allKinds() map[kindKey]*kind {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.kinds)
}
