package tutorial_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/local"
)

// terminal is a folder outside the checkout, where Go has its default settings
// and no modules.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

func newTerminal(t *testing.T, env ...string) *terminal {
	// Go's test cache follows only the files that this process looks at.
	_, err := os.Stat(local.Bin("tenon"))
	harness.Check(t, err)
	settings, err := exec.Command("go", "env", "GOROOT", "GOCACHE").Output()
	harness.Check(t, err)
	goRoot, goCache, _ := strings.Cut(strings.TrimSpace(string(settings)), "\n")
	return &terminal{t, t.TempDir(), append(env, "HOME="+t.TempDir(), "PATH="+filepath.Join(goRoot, "bin"), "GOCACHE="+goCache)}
}

func (s *terminal) try(args ...string) (stdout, stderr string, err error) {
	var out, log strings.Builder
	cmd := exec.CommandContext(s.t.Context(), local.Bin("tenon"), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, s.env, &out, &log
	err = cmd.Run()
	return out.String(), log.String(), err
}

func (s *terminal) tenon(args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(args...)
	if err != nil {
		s.t.Fatalf("tenon %s: %v\n%s%s", strings.Join(args, " "), err, stdout, stderr)
	}
	return stdout
}

func (s *terminal) refused(cause string, args ...string) {
	s.t.Helper()
	if _, stderr, err := s.try(args...); err == nil || !strings.Contains(stderr, cause) {
		s.t.Errorf("tenon %s: want a failure that says %q, got %v\n%s", strings.Join(args, " "), cause, err, stderr)
	}
}

func (s *terminal) write(file, text string) {
	s.t.Helper()
	harness.Check(s.t, os.WriteFile(filepath.Join(s.dir, file), []byte(text), 0o644))
}

func (s *terminal) read(file string) string {
	s.t.Helper()
	data, err := os.ReadFile(filepath.Join(s.dir, file))
	harness.Check(s.t, err)
	return string(data)
}
