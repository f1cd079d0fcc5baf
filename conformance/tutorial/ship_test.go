package tutorial_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/tenon/tenon/conformance/internal/local"
)

func TestANewPluginPassesItsTestWithOnlyGo(t *testing.T) {
	t.Parallel()
	s := newTerminal(t, "GOPROXY=off")
	s.tenon("plugin", "new", "web-app")
	s.dir = filepath.Join(s.dir, "web-app")
	s.tenon("plugin", "build", ".")
	if out := s.tenon("plugin", "test", "--wasm", "web-app.wasm"); !strings.Contains(out, "1 of 1 cases passed") {
		t.Errorf("the test printed %q", out)
	}
	if out := s.tenon("render", "--plugins", ".", "-f", "example.yaml"); !strings.Contains(out, "Hello, world!") {
		t.Errorf("the example renders as:\n%s", out)
	}
}

// startRegistry asks for the login USER:PASSWORD, unless that is empty.
func startRegistry(t *testing.T, login string) *httptest.Server {
	backend := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); login == "" || login == user+":"+password {
			backend.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(server.Close)
	return server
}

func TestPullGivesBackWhatWasPushed(t *testing.T) {
	t.Parallel()
	s, server := newTerminal(t), startRegistry(t, "")
	repository, file := server.Listener.Addr().String()+"/plugins/scheduler", local.Bin("plugins", "scheduler.wasm")
	pinned := strings.TrimSpace(s.tenon("plugin", "push", file, repository+":dev"))
	if out := s.tenon("plugin", "pull", repository+":dev"); out != "wrote scheduler.wasm from "+pinned+"\n" {
		t.Errorf("pull printed %q, after push printed %q", out, pinned)
	}
	s.refused("not found", "plugin", "pull", repository+":missing")

	server.Close()
	s.tenon("plugin", "pull", pinned, "-o", "plugins/")
	// The description has the file's digest.
	for _, pulled := range []string{"scheduler.wasm", "plugins/scheduler.wasm"} {
		if s.tenon("plugin", "inspect", pulled) != s.tenon("plugin", "inspect", file) {
			t.Errorf("%s is not the file that was pushed", pulled)
		}
	}
}

func TestPushAndPullLogInAsDockerDoes(t *testing.T) {
	t.Parallel()
	s, host := newTerminal(t, "DOCKER_CONFIG=."), startRegistry(t, "ann:hunter2").Listener.Addr().String()
	push := []string{"plugin", "push", local.Bin("plugins", "scheduler.wasm"), host + "/scheduler:dev"}
	pull := []string{"plugin", "pull", host + "/scheduler:dev"}
	s.refused("docker login "+host, push...)

	s.write("config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("ann:hunter2"))))
	s.tenon(push...)
	s.tenon(pull...)

	s.write("config.json", "{}")
	s.refused("docker login "+host, pull...)
}
