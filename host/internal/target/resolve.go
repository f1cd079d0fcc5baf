package target

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	tenancy "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/sdk/abi"
)

// place is where a target's objects are. logical is set behind an APIExport's endpoint.
type place struct {
	*cluster
	logical string
}

// credentials identify a way into a cluster. The zero value is the host's own.
type credentials struct {
	kubeconfig      [sha256.Size]byte
	trusted         bool
	context, server string
	identity        string
}

func (c credentials) remote() bool { return c.kubeconfig != [sha256.Size]byte{} }

// resolve finds a target's connection. It reads the kubeconfig Secret and the
// Workspaces on the way as any other object, so the subscriber follows them.
func (s *Session) resolve(ctx context.Context, t abi.Target) (place, error) {
	t.Anchor = abi.Anchor{}
	s.mu.Lock()
	found, ok := s.places[t]
	s.mu.Unlock()
	if ok {
		return found, nil
	}
	incarnation, err := s.workspace(ctx, t)
	if err != nil {
		return place{}, err
	}
	if found.cluster, err = s.connect(ctx, t, clusterKey{path: t.Path, incarnation: incarnation}); err != nil {
		return place{}, err
	}
	s.remember(t, found)
	return found, nil
}

func (s *Session) remember(t abi.Target, found place) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.places[t] = found
}

// workspace returns the UID of the Workspace at a target's path. kcp answers
// 403 for one that is absent, so only its parent can tell. Where the parent
// cannot be read, the workspace is tried as it is, and is never gone.
func (s *Session) workspace(ctx context.Context, t abi.Target) (uid string, err error) {
	ref := workspaceOf(t)
	if ref.Target.Path == "" {
		return "", nil
	}
	live, err := s.Get(ctx, ref)
	switch {
	case errors.Is(err, engine.ErrGone) || err == nil && live == nil:
		return "", engine.ErrGone
	case err != nil:
		return "", nil
	case live.Get("spec.cluster").Str == "":
		return "", errors.New("kcp has not yet scheduled the workspace")
	}
	return live.UID, nil
}

// workspaceOf names the Workspace at a target's path, in the workspace above it.
func workspaceOf(t abi.Target) abi.Ref {
	parent, name := logicalcluster.NewPath(t.Path).Split()
	t.Path = parent.String()
	return abi.Ref{Target: t, APIVersion: tenancy.SchemeGroupVersion.String(), Kind: "Workspace", Name: name}
}

func (s *Session) connect(ctx context.Context, t abi.Target, key clusterKey) (*cluster, error) {
	via := Connection{Connection: config.Connection{Secret: t.Secret}}
	if t.Connection != "" {
		var known bool
		if via, known = s.connections[t.Connection]; !known {
			return nil, fmt.Errorf("the host's configuration has no connections.%s", t.Connection)
		}
		if via.Kubeconfig != "" && via.Loaded == nil {
			return nil, errors.New("its kubeconfig file cannot be read: see the host's log")
		}
	}
	kubeconfig := via.Loaded
	if via.Secret.Name != "" {
		var err error
		if kubeconfig, err = s.kubeconfig(ctx, via.Secret); err != nil {
			return nil, err
		}
	}
	switch {
	case kubeconfig != nil:
		key.credentials = credentials{kubeconfig: sha256.Sum256(kubeconfig), trusted: via.Secret.Name == "", context: via.Context, server: via.Server}
		if t.Server != "" {
			key.credentials.server = t.Server
		}
	case t.Server != "":
		return nil, errors.New("the host's own credentials are sent to no other server")
	default:
		key.credentials.identity = s.Identity
	}
	c, err := s.world.open(key, func() (*rest.Config, error) {
		if kubeconfig != nil {
			return key.credentials.settings(kubeconfig)
		}
		settings := rest.CopyConfig(s.world.hosting)
		if s.Identity != "" {
			settings.Impersonate = rest.ImpersonationConfig{UserName: s.Identity}
		}
		return settings, nil
	})
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clusters = append(s.clusters, c)
	return c, nil
}

func (s *Session) kubeconfig(ctx context.Context, from abi.Kubeconfig) ([]byte, error) {
	ref := abi.Ref{Target: abi.Target{Host: true}, APIVersion: "v1", Kind: "Secret", Namespace: from.Namespace, Name: from.Name}
	secret, err := s.Get(ctx, ref)
	switch {
	case err != nil:
		return nil, err
	case secret == nil:
		return nil, fmt.Errorf("%s, which holds its kubeconfig, does not exist", ref)
	}
	keys := []string{from.Key}
	if from.Key == "" {
		keys = []string{"kubeconfig", "value"}
	}
	data := secret.Data()
	for _, key := range keys {
		if len(data[key]) > 0 {
			return data[key], nil
		}
	}
	return nil, fmt.Errorf("%s has no key %s", ref, strings.Join(keys, " or "))
}

// settings parses a kubeconfig. No error quotes it.
func (c credentials) settings(kubeconfig []byte) (*rest.Config, error) {
	parsed, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, errors.New("its kubeconfig is not valid YAML or JSON of that kind")
	}
	if !c.trusted {
		for _, user := range parsed.AuthInfos {
			if user.Exec != nil || user.AuthProvider != nil || user.TokenFile+user.ClientCertificate+user.ClientKey != "" {
				return nil, errors.New("a kubeconfig from a Secret may not run a program or name a file: embed the credentials")
			}
		}
		for _, cluster := range parsed.Clusters {
			if cluster.CertificateAuthority != "" {
				return nil, errors.New("a kubeconfig from a Secret may not name a file: use certificate-authority-data")
			}
		}
	}
	if len(parsed.Contexts) == 1 && parsed.CurrentContext == "" {
		for parsed.CurrentContext = range parsed.Contexts {
		}
	}
	settings, err := clientcmd.NewNonInteractiveClientConfig(*parsed, c.context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errors.New("its kubeconfig has no context with a server and a user")
	}
	if c.server != "" {
		// The kubeconfig's own authority must vouch for the server that gets its credentials.
		if !strings.HasPrefix(c.server, "https://") || !c.trusted && len(settings.CAData) == 0 {
			return nil, errors.New("another server must be https, and the kubeconfig must have certificate-authority-data")
		}
		settings.Host = c.server
	}
	return settings, nil
}
