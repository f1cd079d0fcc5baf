package oci

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"
)

// connect checks a reference, and makes no request.
func connect(reference string, o Options) (*remote.Repository, error) {
	repo, err := remote.NewRepository(strings.TrimPrefix(strings.TrimSpace(reference), "oci://"))
	if err != nil {
		return nil, fmt.Errorf("%q is not a reference such as registry.example.com/plugins/app:1.0.0: %w", reference, err)
	}
	host := (&url.URL{Host: repo.Reference.Registry}).Hostname()
	repo.PlainHTTP = o.PlainHTTP || host == "localhost" || net.ParseIP(host).IsLoopback()
	repo.MaxMetadataBytes = maxManifestSize
	client := &auth.Client{Client: retry.DefaultClient, Cache: auth.NewCache(), Credential: dockerCredential}
	if o.PullSecret != nil {
		client.Credential = secretCredential(o.PullSecret)
	}
	client.SetUserAgent("tenon")
	repo.Client = client
	return repo, nil
}

// versionTag spells "+" as Helm does, since a tag cannot hold one.
func versionTag(version string) string { return strings.ReplaceAll(version, "+", "_") }

// dockerCredential drops the library's errors, as secretCredential does: they
// can quote the credential.
func dockerCredential(ctx context.Context, host string) (auth.Credential, error) {
	store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return auth.EmptyCredential, errors.New("cannot read Docker's config.json: check $DOCKER_CONFIG or ~/.docker")
	}
	credential, err := credentials.Credential(store)(ctx, host)
	if err != nil {
		return auth.EmptyCredential, fmt.Errorf("the entry for %s in Docker's config.json is malformed, or its credential helper failed", host)
	}
	return credential, nil
}

func secretCredential(secret []byte) auth.CredentialFunc {
	return func(ctx context.Context, host string) (auth.Credential, error) {
		store, err := credentials.NewMemoryStoreFromDockerConfig(secret)
		if err != nil {
			return auth.EmptyCredential, errors.New("the pull Secret does not hold a valid .dockerconfigjson")
		}
		names := []string{host}
		if host == "registry-1.docker.io" {
			names = append(names, "index.docker.io", "docker.io")
		}
		for _, name := range names {
			if credential, _ := store.Get(ctx, name); credential != auth.EmptyCredential {
				return credential, nil
			}
		}
		return auth.EmptyCredential, nil
	}
}

// explain adds the reference to an error and, where there is one, the remedy.
func explain(repo *remote.Repository, o Options, err error) error {
	response, answered := errors.AsType[*errcode.ErrorResponse](err)
	refused := errors.Is(err, auth.ErrBasicCredentialNotFound) ||
		answered && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden)
	switch {
	case refused && o.PullSecret != nil:
		return fmt.Errorf("%s: access denied: check the pull Secret's entry for %s", repo.Reference, repo.Reference.Registry)
	case refused:
		return fmt.Errorf("%s: access denied: run \"docker login %s\", or give a Plugin a pull Secret", repo.Reference, repo.Reference.Registry)
	case errors.Is(err, errdef.ErrNotFound):
		err = errdef.ErrNotFound
	case errors.Is(err, http.ErrSchemeMismatch):
		err = errors.New("the registry has no TLS: ask for plain HTTP if you trust the network")
	}
	return fmt.Errorf("%s: %w", repo.Reference, err)
}
