// Package kcp is a stand-in for kcp. It serves /clusters/<path> in front of one
// real kube-apiserver for each workspace, and adds the rules by which kcp
// refuses or delays a client. docs/stand-ins.md lists them.
package kcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// AdminGroup may do anything in any workspace.
const AdminGroup = "system:kcp:admin"

// step is the time between one change that the stand-in makes to an object and the next.
const step = 100 * time.Millisecond

// OwnUser is the user of Server.Client, whose requests bypass the tap.
const OwnUser = "conformance"

// Server is a running stand-in.
type Server struct {
	// Tap sees the requests of every user but Client's, virtual workspaces included.
	local.Tap
	// Client is an administrator in root.
	Client *kube.Client
	// URL is the front proxy's, without a path.
	URL string
	// CA signs the serving certificate and those of users.
	CA *local.CA
	// AnswerAsShard makes an unknown workspace a 404, as on a shard, instead of the front proxy's 403.
	AnswerAsShard atomic.Bool

	plane     *local.ControlPlane
	shardURLs [2]string
	listeners []*http.Server
	spares    chan *workspace
	listed    sync.Map // wildcard lists that have had their first 404

	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu         sync.Mutex
	workspaces []*workspace
}

// Start runs a stand-in whose workspaces are clusters of plane, and waits until root is ready.
func Start(ctx context.Context, plane *local.ControlPlane) (*Server, error) {
	s := &Server{CA: local.NewCA("kcp"), plane: plane, spares: make(chan *workspace)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.Strict(local.UpstreamCRDs() != "")
	if err := s.start(ctx); err != nil {
		s.Stop()
		return nil, fmt.Errorf("kcp stand-in: %w", err)
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	// The front proxy passes virtual workspace requests to the first shard.
	for i, url := range []*string{&s.URL, &s.shardURLs[0], &s.shardURLs[1]} {
		address, err := local.FreeAddress()
		if err != nil {
			return err
		}
		listener, err := local.Serve(address, s.CA, s.handler(max(0, i-1)))
		if err != nil {
			return err
		}
		*url, s.listeners = "https://"+address, append(s.listeners, listener)
	}
	s.tasks.Go(s.prepareSpare)
	root, err := s.newWorkspace(ctx)
	if err != nil {
		return err
	}
	root.name, root.path, root.typ = "root", "root", typeRef{Name: "root", Path: "root"}
	root.routeIn(0)
	s.add(root)
	if err := s.furnish(ctx, root, nil, true); err != nil {
		return err
	}
	if _, err := root.Apply(ctx, rootObjects); err != nil {
		return err
	}
	s.tasks.Go(s.control)
	if s.Client, err = s.As(OwnUser, AdminGroup); err != nil {
		return err
	}
	return kube.Poll(ctx, func() error {
		if !root.serves("tenancy.kcp.io", "workspaces") {
			return errors.New("root has not bound tenancy.kcp.io")
		}
		return nil
	})
}

// Stop ends the stand-in and its API servers.
func (s *Server) Stop() {
	s.cancel()
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	s.tasks.Wait()
	for _, w := range s.all() {
		w.Stop()
	}
}

// As returns a client in root that holds a certificate for the user.
func (s *Server) As(user string, groups ...string) (*kube.Client, error) {
	pair := s.CA.Client(user, groups...)
	return kube.NewClient(&rest.Config{
		Host:            s.URL + "/clusters/root",
		TLSClientConfig: rest.TLSClientConfig{CAData: s.CA.Cert, CertData: pair.Cert, KeyData: pair.Key},
	})
}

// In returns client's user in another workspace, of the stand-in or of a real kcp.
func In(client *kube.Client, path string) (*kube.Client, error) {
	config := rest.CopyConfig(client.Config)
	config.Host = BaseURL(client) + "/clusters/" + path
	return kube.NewClient(config)
}

// BaseURL is client's server without its workspace.
func BaseURL(client *kube.Client) string {
	base, _, _ := strings.Cut(client.Config.Host, "/clusters/")
	return base
}

func (s *Server) all() []*workspace {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.workspaces)
}

func (s *Server) add(w *workspace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.shard = len(s.workspaces) % len(s.shardURLs)
	s.workspaces = append(s.workspaces, w)
}

func (s *Server) remove(w *workspace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.workspaces = slices.DeleteFunc(s.workspaces, func(other *workspace) bool { return other == w })
}

// find returns the workspace with that path or name, or nil.
func (s *Server) find(pathOrName string) *workspace {
	for _, w := range s.all() {
		if w.path == pathOrName || w.name == pathOrName {
			return w
		}
	}
	return nil
}

// control is all of kcp's controllers. Each round takes every object one step
// further, which is what makes phases, hashes and bindings late.
func (s *Server) control() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(step):
		}
		workspaces, changed := s.all(), false
		for _, w := range workspaces {
			if w.stale.Swap(false) {
				w.note(false, w.load(s.ctx))
				changed = true
			}
		}
		if !changed {
			continue
		}
		for _, w := range workspaces {
			state := w.state.Load()
			for _, export := range state.exports {
				w.note(s.reconcileExport(w, export))
			}
			for _, binding := range state.bindings {
				w.note(s.reconcileBinding(w, binding))
			}
			for _, slice := range state.slices {
				w.note(s.reconcileSlice(w, slice))
			}
			for _, child := range state.children {
				w.note(s.reconcileWorkspace(w, child))
			}
		}
	}
}
