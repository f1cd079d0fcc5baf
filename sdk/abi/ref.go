package abi

import "strings"

// Ref names an object. The host ignores the namespace of a cluster-scoped
// kind, and fills in the parent's for a namespaced kind that names none.
type Ref struct {
	Target     Target `json:"target,omitzero"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitzero"`
	Name       string `json:"name,omitzero"`
}

// Group returns the API group, which is empty for the core API.
func (r Ref) Group() string {
	group, _, found := strings.Cut(r.APIVersion, "/")
	if !found {
		return ""
	}
	return group
}

// String names the object for a person: "Secret prod/creds on kcp:root".
func (r Ref) String() string {
	s := r.Kind
	if name := strings.Trim(r.Namespace+"/"+r.Name, "/"); name != "" {
		s += " " + name
	}
	if on := r.Target.String(); on != "" && on != "host" {
		s += " on " + on
	}
	return s
}

// Target names a cluster or a kcp workspace. The zero Target is the one that
// holds the parent. At most one of Host, Connection and Secret is set.
type Target struct {
	// Host is the cluster that Tenon runs on.
	Host bool `json:"host,omitzero"`
	// Connection is a name under "connections" in the host's configuration.
	Connection string `json:"connection,omitzero"`
	// Secret holds a kubeconfig, on the hosting cluster.
	Secret Kubeconfig `json:"secret,omitzero"`
	// Server replaces the server of that kubeconfig.
	Server string `json:"server,omitzero"`
	// Path is a kcp workspace, such as "root:orgs".
	Path string `json:"path,omitzero"`
	// Anchor is an object on the hosting cluster that this target stands or
	// falls with. Without one, a target that does not answer is never gone.
	Anchor Anchor `json:"anchor,omitzero"`
}

// String is the target's name in policies, messages and tenon.dev/target.
func (t Target) String() string {
	switch {
	case t.Path != "":
		return "kcp:" + t.Path
	case t.Secret.Name != "":
		return "secret:" + t.Secret.Namespace + "/" + t.Secret.Name
	case t.Connection != "":
		return "connection:" + t.Connection
	case t.Host:
		return "host"
	}
	return ""
}

// Kubeconfig names a kubeconfig in a Secret. Without a Key it is "kubeconfig"
// or else "value".
type Kubeconfig struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Key       string `json:"key,omitzero"`
}

// Anchor names the object that a target stands or falls with.
type Anchor struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitzero"`
	Name       string `json:"name"`
	// UID, if set, also makes the target gone when the anchor is replaced.
	UID string `json:"uid,omitzero"`
}
