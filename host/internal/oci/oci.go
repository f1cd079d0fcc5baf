// Package oci keeps plugin files in registries, in the CNCF Wasm OCI artifact
// layout: a Wasm config and one layer.
package oci

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/tenon/tenon/host/internal/plugin"
)

const (
	configType = "application/vnd.wasm.config.v0+json"
	layerType  = "application/wasm"

	maxManifestSize = 1 << 20
)

// Options say how to reach a registry.
type Options struct {
	// PullSecret is the .dockerconfigjson of a Secret. When it is nil, Docker's
	// configuration and credential helpers are used.
	PullSecret []byte
	// PlainHTTP does without TLS, as a registry on loopback always does.
	PlainHTTP bool
	// CacheDir is catalog.CacheDir(), or "" to keep nothing.
	CacheDir string
}

// Artifact is a plugin file in a registry.
type Artifact struct {
	// Digest is that of the OCI manifest, which REPOSITORY@DIGEST pins. It is
	// not the digest of Data.
	Digest string
	// Pinned is REPOSITORY@DIGEST.
	Pinned string
	Data   []byte
}

// Push uploads a plugin file to REGISTRY/REPOSITORY[:TAG]. The tag defaults to
// the plugin's version. The same file always gets the same digest.
func Push(ctx context.Context, reference string, data []byte, o Options) (*Artifact, error) {
	file, err := plugin.Parse(data)
	if err != nil {
		return nil, err
	}
	repo, err := connect(reference, o)
	if err != nil {
		return nil, err
	}
	if repo.Reference.Reference == "" {
		repo.Reference.Reference = versionTag(file.Manifest.Version)
	}
	if repo.Reference.ValidateReferenceAsTag() != nil {
		return nil, fmt.Errorf("%q: push to a tag, since the digest follows from the file", reference)
	}
	pushed, err := push(ctx, repo, file.Manifest, data)
	if err != nil {
		return nil, explain(repo, o, err)
	}
	return artifact(repo, pushed, data), nil
}

func push(ctx context.Context, repo *remote.Repository, m plugin.Manifest, data []byte) (digest.Digest, error) {
	layer := content.NewDescriptorFromBytes(layerType, data)
	layer.Annotations = map[string]string{ocispec.AnnotationTitle: m.Name + ".wasm"}
	// The time is fixed so that the digest is.
	configData := fmt.Appendf(nil, `{"created":"1970-01-01T00:00:00Z","architecture":"wasm","os":"wasip1","layerDigests":[%q]}`, layer.Digest)
	config := content.NewDescriptorFromBytes(configType, configData)
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    config,
		Layers:    []ocispec.Descriptor{layer},
		Annotations: map[string]string{
			ocispec.AnnotationTitle:       m.Name,
			ocispec.AnnotationVersion:     m.Version,
			ocispec.AnnotationDescription: m.Description,
		},
	})
	if err != nil {
		return "", err
	}
	if err := pushBlob(ctx, repo, config, configData); err != nil {
		return "", err
	}
	if err := pushBlob(ctx, repo, layer, data); err != nil {
		return "", err
	}
	top := content.NewDescriptorFromBytes(ocispec.MediaTypeImageManifest, manifest)
	return top.Digest, repo.PushReference(ctx, top, bytes.NewReader(manifest), repo.Reference.Reference)
}

func pushBlob(ctx context.Context, repo *remote.Repository, blob ocispec.Descriptor, data []byte) error {
	if exists, err := repo.Exists(ctx, blob); exists || err != nil {
		return err
	}
	return repo.Push(ctx, blob, bytes.NewReader(data))
}

// Pull fetches REGISTRY/REPOSITORY:TAG or REGISTRY/REPOSITORY[:TAG]@DIGEST and
// verifies it by digest. A tag costs one request when its file is cached, and a
// digest none. Only ctx limits the time. Data is not parsed.
func Pull(ctx context.Context, reference string, o Options) (*Artifact, error) {
	repo, err := connect(reference, o)
	if err != nil {
		return nil, err
	}
	if repo.Reference.Reference == "" {
		return nil, fmt.Errorf("%q names no version: add :TAG or @DIGEST", reference)
	}
	pulled, err := pull(ctx, repo, newCache(o.CacheDir))
	if err != nil {
		return nil, explain(repo, o, err)
	}
	return pulled, nil
}

func pull(ctx context.Context, repo *remote.Repository, kept cache) (*Artifact, error) {
	top, _ := repo.Reference.Digest() // a tag is no digest, and is in no cache
	manifest := kept.get(top)
	if manifest == nil {
		found, body, err := repo.FetchReference(ctx, repo.Reference.Reference)
		if err != nil {
			return nil, err
		}
		if top.Validate() == nil {
			found.Digest = top
		}
		if manifest, err = read("manifest", body, found, maxManifestSize); err != nil {
			return nil, err
		}
		top = found.Digest
	}
	layer, err := wasmLayer(manifest)
	if err != nil {
		return nil, err
	}
	data := kept.get(layer.Digest)
	if data == nil {
		body, err := repo.Fetch(ctx, layer)
		if err != nil {
			return nil, err
		}
		if data, err = read("plugin", body, layer, plugin.MaxSize); err != nil {
			return nil, err
		}
	}
	kept.put(layer.Digest, data)
	kept.put(top, manifest)
	return artifact(repo, top, data), nil
}

// read returns a body that has the size and digest promised.
func read(what string, body io.ReadCloser, promised ocispec.Descriptor, limit int64) ([]byte, error) {
	defer func() { _ = body.Close() }()
	if promised.Size > limit {
		return nil, fmt.Errorf("the %s is larger than %d MiB", what, limit>>20)
	}
	data, err := content.ReadAll(body, promised)
	if errors.Is(err, content.ErrMismatchedDigest) {
		return nil, fmt.Errorf("the %s that the registry sent does not match its digest %s", what, promised.Digest)
	}
	return data, err
}

func wasmLayer(data []byte) (none ocispec.Descriptor, err error) {
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return none, fmt.Errorf("the manifest: %w", err)
	}
	if manifest.Config.MediaType != configType || len(manifest.Layers) != 1 || manifest.Layers[0].MediaType != layerType {
		return none, fmt.Errorf("not a Wasm artifact, which has a config of type %s and one layer of type %s", configType, layerType)
	}
	layer := manifest.Layers[0]
	if layer.Size > plugin.MaxSize {
		return none, fmt.Errorf("the plugin is larger than %d MiB", plugin.MaxSize>>20)
	}
	if err := layer.Digest.Validate(); err != nil {
		return none, fmt.Errorf("the layer's digest: %w", err)
	}
	return layer, nil
}

func artifact(repo *remote.Repository, top digest.Digest, data []byte) *Artifact {
	pinned := repo.Reference
	pinned.Reference = top.String()
	return &Artifact{Digest: top.String(), Pinned: pinned.String(), Data: data}
}
