// Package limits_test measures what it costs tenon to refuse input that is past a limit.
package limits_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/local"
)

// What a refusal may cost. Processor time, unlike the clock, does not grow on a busy machine.
const (
	maxTime      = 5 * time.Second
	maxMemoryMiB = 512
)

const (
	mib = 1 << 20

	header   = "\x00asm\x01\x00\x00\x00"
	parent   = `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`
	manifest = `package plugin
name: "big"
version: "1"
parents: [{apiVersion: "v1", kind: "ConfigMap", status: "none"}]
`
)

// folder is where tenon runs. It starts with a plugin, a parent and no policies.
type folder struct {
	*testing.T
	dir string
}

func TestWhatIsPastALimitIsRefusedQuicklyInBoundedMemory(t *testing.T) {
	// Go's test cache follows only the files that this process looks at.
	_, err := os.Stat(local.Bin("tenon"))
	harness.Check(t, err)
	for _, c := range []struct {
		name, want string
		prepare    func(folder)
	}{
		{"a plugin of 4 GiB", "larger than 64 MiB", func(f folder) { f.inflate("plugins/big.wasm") }},
		{"a plugin's manifest of millions of parents", "larger than 4 MiB", func(f folder) {
			f.section("tenon.manifest", `{"abi": 1, "parents": [`, `{},`, `{}]}`)
		}},
		{"a plugin's CUE of 60 MiB", "larger than 4 MiB", func(f folder) { f.section("tenon.cue", `{"plugin.cue": "`, "   ", `"}`) }},
		{"a result of 60 MiB", "limit of 32 MiB", func(f folder) { f.guest("", "   ", "", 20*mib) }},
		{"a result of millions of objects", "decoded, it is larger than the limit of 64 MiB", func(f folder) {
			f.guest(`{"outcome": "complete", "keep": [`, `{},`, `{}]}`, 4*mib)
		}},
		{"a status of millions of values", "limit of 3 MiB", func(f folder) {
			f.guest(`{"outcome": "complete", "status": {"a": [`, `{},`, `{}]}}`, 4*mib)
		}},
		{"a policy of 4 GiB", "limit of 4 MiB", func(f folder) { f.inflate("policies/big.rego") }},
		{"policies of 400 MiB in all", "limit of 32 MiB", func(f folder) {
			for i := range 100 {
				harness.Check(f, os.Truncate(f.write(fmt.Sprintf("policies/%d.rego", i), ""), 4*mib))
			}
		}},
		{"a manifest of 4 GiB", "limit of 64 MiB", func(f folder) { f.inflate("input.yaml") }},
		{"a manifest nested a million deep", "nested deeper than the limit", func(f folder) { f.write("input.yaml", strings.Repeat(`{"a":`, mib)) }},
		{"a manifest whose aliases make billions of values", "aliases expand past the limit", func(f folder) {
			text := "a0: &a0 x\n"
			for i := range 40 {
				text += fmt.Sprintf("a%d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i+1, i)
			}
			f.write("input.yaml", text)
		}},
		{"a configuration of 4 GiB", "limit of 3 MiB", func(f folder) { f.inflate("config.yaml") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := folder{t, t.TempDir()}
			f.write("input.yaml", parent)
			f.write("config.yaml", "{}")
			f.write("policies/.keep", "")
			f.guest(`{"outcome": "complete"}`, "", "", 0)
			c.prepare(f)

			output, state := f.tenon("render", "-f", "input.yaml", "--plugins", "plugins", "--policies", "policies", "--config", "config.yaml")
			if state.Success() || !strings.Contains(output, c.want) {
				t.Errorf("want a refusal that says %q, got %s:\n%.2000s", c.want, state, output)
			}
			took, memory := state.UserTime()+state.SystemTime(), peakMiB(state)
			if t.Logf("%v, %d MiB", took, memory); took > maxTime || memory > maxMemoryMiB {
				t.Errorf("want at most %v and %d MiB", maxTime, maxMemoryMiB)
			}
		})
	}
}

func peakMiB(state *os.ProcessState) int64 {
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		return peak / mib
	}
	return peak / 1024
}

func (f folder) tenon(args ...string) (string, *os.ProcessState) {
	cmd := exec.CommandContext(harness.Context(f), local.Bin("tenon"), args...)
	cmd.Dir, cmd.Env = f.dir, append(os.Environ(), "TENON_CACHE_DIR="+filepath.Join(f.dir, "cache"))
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		f.Fatal(err)
	}
	return string(output), cmd.ProcessState
}

func (f folder) write(name, text string) string { return f.repeat(name, text, "", "", 0) }

// repeat writes a large file without holding it: on Linux, a child's peak memory starts at its parent's.
func (f folder) repeat(name, head, item, tail string, count int) string {
	path := filepath.Join(f.dir, name)
	harness.Check(f, os.MkdirAll(filepath.Dir(path), 0o700))
	file, err := os.Create(path)
	harness.Check(f, err)
	const batch = 1024
	parts, items := []io.Reader{strings.NewReader(head)}, strings.Repeat(item, batch)
	for range count / batch {
		parts = append(parts, strings.NewReader(items))
	}
	_, err = io.Copy(file, io.MultiReader(append(parts, strings.NewReader(tail))...))
	harness.Check(f, err)
	harness.Check(f, file.Close())
	return path
}

// inflate makes a sparse file of 4 GiB.
func (f folder) inflate(name string) { harness.Check(f, os.Truncate(f.write(name, ""), 4<<30)) }

func size(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }

func sized(body string) string { return size(len(body)) + body }

// section makes the plugin a file with one custom section, of 60 MiB.
func (f folder) section(name, head, item, tail string) {
	const count = 20 * mib
	head = sized(name) + head
	f.repeat("plugins/big.wasm", header+"\x00"+size(len(head)+count*len(item)+len(tail))+head, item, tail, count)
}

// guest makes the plugin one whose result is head, count items and tail.
func (f folder) guest(head, item, tail string, count int) {
	length := len(head) + count*len(item) + len(tail)
	// A signed number of four bytes, which is how i32.const takes one below 2^27.
	constant := string([]byte{byte(length) | 0x80, byte(length>>7) | 0x80, byte(length>>14) | 0x80, byte(length >> 21)})
	data := "\x01\x00\x41\x00\x0b" + size(length)
	f.write("source/plugin.cue", manifest)
	f.repeat("module.wasm", header+
		"\x01"+sized("\x02\x60\x02\x7f\x7f\x00\x60\x01\x7f\x00")+ // the types of finish and tenon_run
		"\x02"+sized("\x01"+sized("tenon")+sized("finish")+"\x00\x00")+
		"\x03"+sized("\x01\x01")+
		"\x05"+sized("\x01\x00"+size(length>>16+1))+ // a memory that holds the result
		"\x07"+sized("\x02"+sized("memory")+"\x02\x00"+sized("tenon_run")+"\x00\x01")+
		"\x0a"+sized("\x01"+sized("\x00\x41\x00\x41"+constant+"\x10\x00\x0b"))+ // finish(0, length)
		"\x0b"+size(len(data)+length)+data+head, item, tail, count)
	if output, state := f.tenon("plugin", "build", "source", "--module", "module.wasm", "-o", "plugins/big.wasm"); !state.Success() {
		f.Fatal(output)
	}
}
