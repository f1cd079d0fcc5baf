package local_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// The test runs itself as the parent. Its child holds a pipe, which closes when the child dies.
func TestChildDiesWithAKilledParent(t *testing.T) {
	if log := os.Getenv("TENON_TEST_PARENT_LOG"); log != "" {
		child := exec.Command("sleep", "60")
		child.ExtraFiles = []*os.File{os.NewFile(3, "pipe")}
		if _, err := local.StartProcess(child, log); err != nil {
			t.Fatal(err)
		}
		t.Log("started")
		time.Sleep(time.Minute)
		return
	}
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run="+t.Name())
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "TENON_TEST_PARENT_LOG="+filepath.Join(dir, "child.log")), []*os.File{write}
	parent, err := local.StartProcess(cmd, filepath.Join(dir, "parent.log"))
	if err := errors.Join(err, write.Close()); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if err := kube.Poll(ctx, func() error {
		if !strings.Contains(parent.Logs(), "started") {
			return errors.New(parent.Logs())
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	parent.Kill()
	_ = read.SetReadDeadline(time.Now().Add(20 * time.Second))
	if _, err := read.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the child outlived its parent: %v", err)
	}
}
