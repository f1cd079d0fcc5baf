package loader

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/oci"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

const pullTimeout = 2 * time.Minute

// Spec is a Plugin's spec. For a plugin in the folder it has only file.
type Spec struct {
	Artifact
	PullSecretRef     Reference       `json:"pullSecretRef,omitzero"`
	PlainHTTP         bool            `json:"plainHTTP,omitzero"`
	Config            json.RawMessage `json:"config,omitzero"`
	ServiceAccountRef Reference       `json:"serviceAccountRef,omitzero"`
	Canary            struct {
		Artifact
		Selector abi.Selector `json:"selector"`
	} `json:"canary,omitzero"`
	Force bool `json:"force,omitzero"`

	file *pluginFile
}

// Artifact is a plugin in a registry.
type Artifact struct {
	Image  string `json:"image"`
	Digest string `json:"digest,omitzero"`
}

// Reference names an object on the hosting cluster.
type Reference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Identity is the user that the plugin acts as, or "" for the host's own.
func (s *Spec) Identity() string {
	if s.ServiceAccountRef.Name == "" {
		return ""
	}
	return "system:serviceaccount:" + s.ServiceAccountRef.Namespace + ":" + s.ServiceAccountRef.Name
}

// Pull fetches one of the spec's artifacts, and pins it to the digest that it has.
func (s *Spec) Pull(ctx context.Context, session *target.Session, a *Artifact, cacheDir string) (*catalog.Revision, error) {
	reference := a.Image
	if image, digest, pinned := strings.Cut(a.Image, "@"); pinned && a.Digest != "" && digest != a.Digest {
		return nil, fmt.Errorf("image names the digest %s, and digest is %s", digest, a.Digest)
	} else if a.Digest != "" {
		reference = image + "@" + a.Digest
	}
	// Whoever may write a Plugin does not get the Docker credentials of the host's user.
	options := oci.Options{PullSecret: []byte("{}"), PlainHTTP: s.PlainHTTP, CacheDir: cacheDir}
	var unread error
	if from := s.PullSecretRef; from.Name != "" {
		ref := abi.Ref{Target: hosting, APIVersion: "v1", Kind: "Secret", Namespace: from.Namespace, Name: from.Name}
		switch secret, err := session.Get(ctx, ref); {
		case err != nil:
			unread = fmt.Errorf("read %s: %w", ref, err)
		case secret == nil || len(secret.Data()[".dockerconfigjson"]) == 0:
			unread = fmt.Errorf("%s does not exist, or has no key .dockerconfigjson", ref)
		default:
			options.PullSecret = secret.Data()[".dockerconfigjson"]
		}
	}
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	pulled, err := oci.Pull(ctx, reference, options)
	if err != nil && unread != nil { // what is cached needs no Secret
		err = unread
	}
	if err != nil {
		return nil, err
	}
	a.Digest = pulled.Digest
	return catalog.Open(pulled.Data, cacheDir)
}
