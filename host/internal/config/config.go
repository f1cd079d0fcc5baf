// Package config reads the host's configuration file: named connections, and a
// section for each plugin.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/host/internal/manifest"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	connectionsKey = "connections"
	maxSize        = 3 << 20
)

// Config is the host's configuration. The zero Config is an empty one.
type Config struct {
	Connections map[string]Connection
	sections    map[string]jsontext.Value
	source      string
}

// Connection is a cluster with a name. It has either Kubeconfig or Secret.
type Connection struct {
	// Kubeconfig is a file, relative to the configuration's folder.
	Kubeconfig string         `json:"kubeconfig"`
	Secret     abi.Kubeconfig `json:"secret"`
	Context    string         `json:"context"`
	Server     string         `json:"server"`
}

// Read reads a configuration file. An empty name gives the empty configuration.
func Read(file string) (Config, error) {
	if file == "" {
		return Config{}, nil
	}
	data, err := manifest.ReadFile(file, maxSize)
	if err != nil {
		return Config{}, err
	}
	return Parse(file, data)
}

// Parse parses the YAML of the file with that name.
func Parse(file string, data []byte) (c Config, err error) {
	text, err := manifest.ToJSON(file, data)
	if err != nil || text == nil {
		return c, err
	}
	if c.source = string(data); json.Unmarshal(text, &c.sections) != nil {
		return c, fmt.Errorf("%s: the configuration is a map with a key for each plugin", file)
	}
	if raw, ok := c.sections[connectionsKey]; ok {
		delete(c.sections, connectionsKey)
		if err := json.Unmarshal(raw, &c.Connections, json.RejectUnknownMembers(true)); err != nil {
			at := connectionsKey
			if fault, ok := errors.AsType[*json.SemanticError](err); ok {
				at += strings.ReplaceAll(string(fault.JSONPointer), "/", ".")
			}
			return c, fmt.Errorf("%s: %s: a connection has kubeconfig or secret {namespace, name, key}, and may have context and server", file, at)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Connections)) {
		connection := c.Connections[name]
		switch secret := connection.Secret; {
		case (connection.Kubeconfig == "") == (secret == abi.Kubeconfig{}):
			return c, fmt.Errorf("%s: connections.%s: give either kubeconfig or secret", file, name)
		case connection.Kubeconfig == "" && (secret.Namespace == "" || secret.Name == ""):
			return c, fmt.Errorf("%s: connections.%s.secret: give namespace and name", file, name)
		case connection.Kubeconfig != "" && !filepath.IsAbs(connection.Kubeconfig):
			connection.Kubeconfig = filepath.Join(filepath.Dir(file), connection.Kubeconfig)
			c.Connections[name] = connection
		}
	}
	return c, nil
}

// CutShort reports whether the file has lost its end, or all of its settings, since it held before.
func (c Config) CutShort(before Config) bool {
	return before.sections != nil && (c.sections == nil || len(c.source) < len(before.source) && strings.HasPrefix(before.source, c.source))
}

// For returns a plugin's section as JSON, or nil.
func (c Config) For(m *plugin.Manifest) []byte {
	if section, ok := c.sections[m.ConfigKey]; ok && m.ConfigKey != "" {
		return section
	}
	return c.sections[m.Name]
}

// Unused returns the keys that For gives to none of the plugins.
func (c Config) Unused(plugins []*plugin.Manifest) []string {
	unused := maps.Clone(c.sections)
	for _, m := range plugins {
		key := cmp.Or(m.ConfigKey, m.Name)
		if _, ok := c.sections[key]; !ok {
			key = m.Name
		}
		delete(unused, key)
	}
	return slices.Sorted(maps.Keys(unused))
}

// Home is where parents live.
type Home struct {
	abi.Target
	// Export is an APIExport in the workspace at Path. Each workspace that binds it holds parents.
	Export string `json:"export,omitzero"`
}

// HomeAt returns the Home at a dotted path in a plugin's validated
// configuration. By default that is the hosting cluster.
func HomeAt(configuration []byte, path string) (home Home, err error) {
	if raw := gjson.GetBytes(configuration, path); path != "" && raw.Exists() {
		if err := json.Unmarshal([]byte(raw.Raw), &home); err != nil {
			return home, fmt.Errorf("%s does not say where parents live: %w", path, err)
		}
	}
	home.Host = home.Connection == "" && home.Secret.Name == ""
	return home, object.Validate(abi.Ref{Target: home.Target, APIVersion: "v1", Kind: "Home", Name: home.Export}, false)
}
