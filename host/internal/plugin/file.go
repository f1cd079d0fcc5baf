package plugin

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/tenon/tenon/host/internal/schema"
	"github.com/tenon/tenon/sdk/abi"
)

// MaxSize bounds a plugin file.
const MaxSize = 64 << 20

const (
	maxSections = 1000
	// maxSection bounds the manifest, and the CUE as JSON, before either is decoded.
	maxSection = 4 << 20
)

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
	f, size, err := read(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	f.Digest, f.Wasm = fmt.Sprintf("sha256:%x", sha256.Sum256(data)), data[:size:size]
	return f, nil
}

// Peek is Parse without reading the code, and so without Digest and Wasm.
func Peek(r io.ReaderAt, size int64) (*File, error) {
	f, _, err := read(r, size)
	return f, err
}

func read(r io.ReaderAt, size int64) (f *File, moduleSize int64, _ error) {
	moduleSize, sections, err := split(r, size)
	if err != nil {
		return nil, 0, err
	}
	for _, name := range []string{manifestSection, cueSection} {
		if sections[name] == nil {
			return nil, 0, fmt.Errorf("no %s section: the file is incomplete, or was not made by `tenon plugin build`", name)
		}
	}
	f = new(File)
	if err := f.Manifest.decode(sections[manifestSection]); err != nil {
		return nil, 0, fmt.Errorf("%s: %w", manifestSection, err)
	}
	if err = json.Unmarshal(sections[cueSection], &f.Sources); err == nil {
		err = f.Sources.Check()
	}
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", cueSection, err)
	}
	return f, moduleSize, nil
}

func (m *Manifest) decode(data []byte) error {
	// The version comes first, since another one may have other fields.
	var head struct {
		ABI int `json:"abi"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	if head.ABI != abi.Version {
		return fmt.Errorf("the plugin is built for ABI version %d, and this host has version %d", head.ABI, abi.Version)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(m); err != nil {
		return err
	}
	return m.check()
}

// split reads Tenon's sections, and finds where the module before them ends.
func split(r io.ReaderAt, size int64) (moduleSize int64, sections map[string][]byte, _ error) {
	if size > MaxSize {
		return 0, nil, fmt.Errorf("the file is larger than %d MiB", MaxSize>>20)
	}
	// Room for a section's id and size, and for the name of one of ours.
	var buffer [48]byte
	if n, _ := r.ReadAt(buffer[:len(wasmHeader)], 0); string(buffer[:n]) != wasmHeader {
		return 0, nil, errors.New("not a WebAssembly module")
	}
	moduleSize, sections = size, map[string][]byte{}
	for count, start := 1, int64(len(wasmHeader)); start < size; count++ {
		if count > maxSections {
			return 0, nil, fmt.Errorf("the file has more than %d sections", maxSections)
		}
		head := buffer[:min(int64(len(buffer)), size-start)]
		if n, err := r.ReadAt(head, start); n < len(head) {
			return 0, nil, err
		}
		length, n := binary.Uvarint(head[1:])
		body := start + 1 + int64(n)
		if n <= 0 || length > uint64(size-body) {
			return 0, nil, fmt.Errorf("the file is incomplete: it ends inside the section at byte %d", start)
		}
		end := body + int64(length)
		name, skip := leadingName(head[1+n : min(int64(len(head)), end-start)])
		switch ours := head[0] == 0 && (name == cueSection || name == manifestSection); {
		case ours && sections[name] != nil:
			return 0, nil, fmt.Errorf("more than one %s section", name)
		case ours && length > maxSection:
			return 0, nil, fmt.Errorf("the %s section is larger than %d MiB", name, maxSection>>20)
		case ours:
			moduleSize, sections[name] = min(moduleSize, start), make([]byte, end-body-skip)
			if n, err := r.ReadAt(sections[name], body+skip); n < len(sections[name]) {
				return 0, nil, err
			}
		case len(sections) > 0:
			return 0, nil, fmt.Errorf("%s and %s must be the last sections", cueSection, manifestSection)
		}
		start = end
	}
	return moduleSize, sections, nil
}

// leadingName returns the name that starts a custom section, and the bytes it takes.
func leadingName(body []byte) (name string, size int64) {
	length, n := binary.Uvarint(body)
	if n <= 0 || length > uint64(len(body)-n) {
		return "", 0
	}
	return string(body[n : n+int(length)]), int64(n) + int64(length)
}

func appendSized(dst, body []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(body))), body...)
}

func appendSection(module []byte, name string, content []byte) []byte {
	return appendSized(append(module, 0), append(appendSized(nil, []byte(name)), content...))
}
