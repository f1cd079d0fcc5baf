package target

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/tenon/tenon/host/internal/config"
)

// Connection is a named connection. Loaded is its kubeconfig file, if it has
// one that could be read, with the certificates that this names.
type Connection struct {
	config.Connection
	Loaded []byte
}

// LoadConnections reads the kubeconfig files of named connections. With an error it still returns them all.
func LoadConnections(configured map[string]config.Connection) (connections map[string]Connection, err error) {
	connections = map[string]Connection{}
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		connection := Connection{Connection: configured[name]}
		if connection.Kubeconfig != "" {
			var failed error
			if connection.Loaded, failed = loadKubeconfig(connection.Kubeconfig); failed != nil {
				err = errors.Join(err, fmt.Errorf("connections.%s: %w", name, failed))
			}
		}
		connections[name] = connection
	}
	return connections, err
}

func loadKubeconfig(file string) ([]byte, error) {
	parsed, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: file}).Load()
	if err != nil {
		return nil, err
	}
	if len(parsed.Contexts) == 0 {
		return nil, fmt.Errorf("%s has no context", file)
	}
	if err := clientcmdapi.FlattenConfig(parsed); err != nil {
		return nil, err
	}
	return clientcmd.Write(*parsed)
}
