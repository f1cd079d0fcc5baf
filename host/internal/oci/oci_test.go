package oci

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"

	"github.com/tenon/tenon/host/internal/plugin"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func pluginFile(t *testing.T, version string) []byte {
	dir := t.TempDir()
	source := fmt.Sprintf("package p\nname: \"app\"\nversion: %q\nparents: [{apiVersion: \"v1\", kind: \"ConfigMap\"}]\n", version)
	if err := os.WriteFile(filepath.Join(dir, "plugin.cue"), []byte(source), 0o644); err != nil {
		t.Fatal(err)
	}
	return must(plugin.Embed(dir, []byte("\x00asm\x01\x00\x00\x00")))(t)
}

// serve starts a registry on loopback. A request goes on to it if front returns true.
func serve(t *testing.T, front func(http.ResponseWriter, *http.Request) bool) (server *httptest.Server, repository string) {
	backend := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if front == nil || front(w, r) {
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server, server.Listener.Addr().String() + "/plugins/app"
}

func TestPushWritesTheWasmLayoutUnderThePluginsVersion(t *testing.T) {
	_, name := serve(t, nil)
	file := pluginFile(t, "1.0.0+a")
	pushed := must(Push(t.Context(), name, file, Options{}))(t)
	if again := must(Push(t.Context(), "oci://"+name+":other", file, Options{}))(t); again.Digest != pushed.Digest {
		t.Errorf("one file got digests %s and %s", pushed.Digest, again.Digest)
	}

	repo := must(connect(name, Options{}))(t)
	fetch := func(from oras.ReadOnlyTarget, reference string, into any) {
		_, data, err := oras.FetchBytes(t.Context(), from, reference, oras.DefaultFetchBytesOptions)
		if err != nil || json.Unmarshal(data, into) != nil {
			t.Fatalf("fetch %s: %s, %v", reference, data, err)
		}
	}
	var manifest ocispec.Manifest
	fetch(repo, "1.0.0_a", &manifest)
	var config struct {
		Architecture, OS string
		LayerDigests     []string
	}
	fetch(repo.Blobs(), manifest.Config.Digest.String(), &config)
	got := fmt.Sprintf("%s %s %v", manifest.Config.MediaType, manifest.Layers[0].MediaType, config)
	if want := fmt.Sprintf("application/vnd.wasm.config.v0+json application/wasm {wasm wasip1 [%s]}", digest.FromBytes(file)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestATagMovesAndAPinnedDigestNeedsNoRegistry(t *testing.T) {
	server, name := serve(t, nil)
	o := Options{CacheDir: t.TempDir()}
	var pushed []*Artifact
	for _, version := range []string{"1", "2"} {
		a := must(Push(t.Context(), name+":stable", pluginFile(t, version), o))(t)
		if got := must(Pull(t.Context(), name+":stable", o))(t); got.Digest != a.Digest || !bytes.Equal(got.Data, a.Data) {
			t.Errorf("the tag did not give version %s", version)
		}
		pushed = append(pushed, a)
	}
	server.Close()
	if got := must(Pull(t.Context(), name+":stable@"+pushed[0].Digest, o))(t); !bytes.Equal(got.Data, pushed[0].Data) {
		t.Error("the digest did not give version 1")
	}
	_, err := Pull(t.Context(), name+":stable", o)
	wantError(t, err, "connection refused")
}

func TestADamagedCacheIsFetchedAgain(t *testing.T) {
	server, name := serve(t, nil)
	o := Options{CacheDir: t.TempDir()}
	pushed := must(Push(t.Context(), name, pluginFile(t, "1"), o))(t)
	must(Pull(t.Context(), pushed.Pinned, o))(t)
	for _, file := range must(filepath.Glob(filepath.Join(o.CacheDir, "oci", "*")))(t) {
		if err := os.WriteFile(file, []byte("damaged"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		if got := must(Pull(t.Context(), pushed.Pinned, o))(t); !bytes.Equal(got.Data, pushed.Data) {
			t.Errorf("pulled %q", got.Data)
		}
		server.Close()
	}
}

func TestAFullCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	c := cache{t.TempDir(), 2}
	for i, blob := range []string{"a", "b", "a", "c"} {
		c.put(digest.FromString(blob), []byte(blob))
		if err := os.Chtimes(c.path(digest.FromString(blob)), time.Time{}, time.Unix(int64(i+1), 0)); err != nil {
			t.Fatal(err)
		}
	}
	for blob, want := range map[string]string{"a": "a", "b": "", "c": "c"} {
		if got := string(c.get(digest.FromString(blob))); got != want {
			t.Errorf("blob %s: got %q, want %q", blob, got, want)
		}
	}
}

func TestPullRefusesContentThatDoesNotMatchItsDigest(t *testing.T) {
	file := pluginFile(t, "1")
	wrong := "sha256:" + strings.Repeat("0", 64)
	_, name := serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		swap := r.Method == http.MethodGet && (strings.Contains(r.URL.Path, "/blobs/") || strings.HasSuffix(r.URL.Path, wrong))
		if swap {
			w.Header().Set("Content-Type", ocispec.MediaTypeImageManifest)
			w.Header().Set("Docker-Content-Digest", path.Base(r.URL.Path))
			_, _ = w.Write(make([]byte, len(file)))
		}
		return !swap
	})
	pushed := must(Push(t.Context(), name, file, Options{}))(t)
	_, err := Pull(t.Context(), pushed.Pinned, Options{})
	wantError(t, err, "the plugin that the registry sent does not match its digest")
	_, err = Pull(t.Context(), name+"@"+wrong, Options{})
	wantError(t, err, "the manifest that the registry sent does not match its digest")
}

func TestPullRefusesWhatIsNoPluginBeforeFetchingIt(t *testing.T) {
	_, name := serve(t, nil)
	repo := must(connect(name, Options{}))(t)
	repo.MaxMetadataBytes *= 2
	layer := ocispec.Descriptor{MediaType: layerType, Digest: digest.FromString("never uploaded"), Size: plugin.MaxSize + 1}
	config := ocispec.Descriptor{MediaType: configType}
	for want, manifest := range map[string]ocispec.Manifest{
		"the plugin is larger than 64 MiB":  {Config: config, Layers: []ocispec.Descriptor{layer}},
		"the manifest is larger than 1 MiB": {ArtifactType: strings.Repeat("x", maxManifestSize)},
		"not a Wasm artifact":               {Config: ocispec.Descriptor{MediaType: ocispec.MediaTypeImageConfig}},
		"the layer's digest":                {Config: config, Layers: []ocispec.Descriptor{{MediaType: layerType, Digest: "sha256:../x"}}},
	} {
		must(oras.TagBytes(t.Context(), repo, ocispec.MediaTypeImageManifest, must(json.Marshal(manifest))(t), "bad"))(t)
		_, err := Pull(t.Context(), name+":bad", Options{})
		wantError(t, err, want)
	}
}

func TestCredentialsComeFromThePullSecretOrElseFromDocker(t *testing.T) {
	server, name := serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		user, password, _ := r.BasicAuth()
		if user+":"+password == "ann:hunter2" {
			return true
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return false
	})
	config := func(login string) []byte {
		return fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, server.Listener.Addr(), base64.StdEncoding.EncodeToString([]byte(login)))
	}
	docker := t.TempDir()
	t.Setenv("DOCKER_CONFIG", docker)
	file := pluginFile(t, "1")
	_, err := Push(t.Context(), name, file, Options{})
	wantError(t, err, "docker login")

	if err := os.WriteFile(filepath.Join(docker, "config.json"), config("ann:hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	pushed := must(Push(t.Context(), name, file, Options{}))(t)
	must(Pull(t.Context(), pushed.Pinned, Options{}))(t)
	_, err = Pull(t.Context(), pushed.Pinned, Options{PullSecret: config("ann:wrong")})
	wantError(t, err, "check the pull Secret")
	_, err = Pull(t.Context(), pushed.Pinned, Options{PullSecret: config("hunter2")})
	wantError(t, err, "does not hold a valid .dockerconfigjson")
	if strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Errorf("the error quotes the credential: %v", err)
	}

	t.Setenv("DOCKER_CONFIG", t.TempDir())
	must(Pull(t.Context(), pushed.Pinned, Options{PullSecret: config("ann:hunter2")}))(t)
}

func TestOnlyLoopbackOrARequestDoesWithoutTLS(t *testing.T) {
	for host, want := range map[string]bool{"localhost:5000": true, "127.0.0.1": true, "[::1]:5000": true, "localhost.example.com": false, "192.0.2.1:5000": false} {
		if got := must(connect(host+"/app", Options{}))(t).PlainHTTP; got != want {
			t.Errorf("%s: plain HTTP is %t", host, got)
		}
		if !must(connect(host+"/app", Options{PlainHTTP: true}))(t).PlainHTTP {
			t.Errorf("%s: the request for plain HTTP was ignored", host)
		}
	}
}
