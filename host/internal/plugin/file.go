package plugin

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tenon/tenon/host/internal/schema"
	"github.com/tenon/tenon/sdk/abi"
)

// MaxSize bounds a plugin file.
const MaxSize = 64 << 20

// The custom sections of a plugin file. They come last, so a file that is cut
// short anywhere lacks one.
const (
	cueSection      = "tenon.cue"
	manifestSection = "tenon.manifest"
)

const wasmHeader = "\x00asm\x01\x00\x00\x00"

// File is a plugin file.
type File struct {
	Manifest Manifest
	// Digest is "sha256:" and the hash of the whole file.
	Digest  string
	Sources schema.Sources
	// Wasm is the module without the manifest and the CUE. It shares memory
	// with the data given to Parse.
	Wasm []byte
}

// Parse reads a plugin file and checks its manifest. It evaluates no CUE.
func Parse(data []byte) (*File, error) {
	module, sections, err := split(data)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{manifestSection, cueSection} {
		if sections[name] == nil {
			return nil, fmt.Errorf("no %s section: the file is incomplete, or was not made by `tenon plugin build`", name)
		}
	}
	f := &File{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(data)), Wasm: module}

	// The version comes first, since another one may have other fields.
	var head struct {
		ABI int `json:"abi"`
	}
	if err := json.Unmarshal(sections[manifestSection], &head); err != nil {
		return nil, fmt.Errorf("%s: %w", manifestSection, err)
	}
	if head.ABI != abi.Version {
		return nil, fmt.Errorf("the plugin is built for ABI version %d, and this host has version %d", head.ABI, abi.Version)
	}
	decoder := json.NewDecoder(bytes.NewReader(sections[manifestSection]))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&f.Manifest); err != nil {
		return nil, fmt.Errorf("%s: %w", manifestSection, err)
	}
	if err := f.Manifest.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", manifestSection, err)
	}
	if err := json.Unmarshal(sections[cueSection], &f.Sources); err != nil {
		return nil, fmt.Errorf("%s: %w", cueSection, err)
	}
	if err := f.Sources.Check(); err != nil {
		return nil, fmt.Errorf("%s: %w", cueSection, err)
	}
	return f, nil
}

// split separates a module from Tenon's sections.
func split(data []byte) (module []byte, sections map[string][]byte, err error) {
	if len(data) > MaxSize {
		return nil, nil, fmt.Errorf("the file is larger than %d MiB", MaxSize>>20)
	}
	rest, ok := bytes.CutPrefix(data, []byte(wasmHeader))
	if !ok {
		return nil, nil, errors.New("not a WebAssembly module")
	}
	module, sections = data, map[string][]byte{}
	for len(rest) > 0 {
		start, id := len(data)-len(rest), rest[0]
		var body []byte
		if body, rest, ok = cutSized(rest[1:]); !ok {
			return nil, nil, fmt.Errorf("the file is incomplete: it ends inside the section at byte %d", start)
		}
		name, content, _ := cutSized(body)
		ours := id == 0 && (string(name) == cueSection || string(name) == manifestSection)
		switch {
		case ours && sections[string(name)] != nil:
			return nil, nil, fmt.Errorf("more than one %s section", name)
		case ours:
			if len(sections) == 0 {
				module = data[:start:start]
			}
			sections[string(name)] = content
		case len(sections) > 0:
			return nil, nil, fmt.Errorf("%s and %s must be the last sections", cueSection, manifestSection)
		}
	}
	return module, sections, nil
}

// cutSized cuts off a length and that many bytes.
func cutSized(data []byte) (body, rest []byte, ok bool) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, nil, false
	}
	return data[n : n+int(size)], data[n+int(size):], true
}

func appendSized(dst, body []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(body))), body...)
}

func appendSection(module []byte, name string, content []byte) []byte {
	return appendSized(append(module, 0), append(appendSized(nil, []byte(name)), content...))
}
