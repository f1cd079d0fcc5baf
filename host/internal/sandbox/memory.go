package sandbox

import (
	"bytes"

	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
)

// image is the saved content of a linear memory.
type image interface {
	// open returns storage for up to limit bytes, to be reset before use
	// unless the image is blank.
	open(limit int) (backing, error)
	close()
}

// imager saves content as an image. A blank image needs no closing.
type imager func(content []byte) image

// backing is the storage of one instance's memory.
type backing interface {
	// resize returns the first size bytes, which may have moved.
	resize(size int) []byte
	// reset makes the content the image's, followed by zeros.
	reset() error
	free()
}

// memory is a guest's linear memory, as the runtime allocates it.
type memory struct {
	backing
	bytes   []byte
	limit   int
	refused bool // the guest asked for more than the limit

	forced bool // Reallocate must leave the size as it is
}

// Allocate implements experimental.MemoryAllocator.
func (m *memory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

// Reallocate implements experimental.LinearMemory.
func (m *memory) Reallocate(size uint64) []byte {
	switch {
	case m.forced:
	case size > uint64(m.limit):
		m.refused = true
		return nil
	default:
		m.bytes = m.resize(int(size))
	}
	return m.bytes
}

// Free implements experimental.LinearMemory. The instance frees the backing
// itself, since the runtime does not when instantiation fails.
func (m *memory) Free() {}

// restore resets the content and size, and reports whether it could.
func (m *memory) restore(guest api.Memory, size int) bool {
	before := m.bytes
	if m.reset() != nil {
		return false
	}
	m.bytes, m.refused = m.resize(size), false
	if len(before) == size && (size == 0 || &before[0] == &m.bytes[0]) {
		return true
	}
	// WebAssembly has no way to shrink a memory, but on growth the runtime
	// adopts whatever slice it is given. So a guest that grows on every call
	// keeps its instance. This fails only at a maximum that the guest declared.
	m.forced = true
	_, grown := guest.Grow(uint32(max(1, (size-len(before))/pageSize)))
	m.forced = false
	return grown && int(guest.Size()) == size
}

// copiedImage restores by copying, which works everywhere.
type copiedImage []byte

func newCopiedImage(content []byte) image { return copiedImage(bytes.Clone(content)) }

func (i copiedImage) open(int) (backing, error) { return &copied{image: i, buf: []byte{}}, nil }
func (i copiedImage) close()                    {}

type copied struct{ image, buf []byte }

func (c *copied) resize(size int) []byte {
	c.buf = append(c.buf, make([]byte, size-len(c.buf))...)
	return c.buf
}

func (c *copied) reset() error {
	const spare = 16 << 20 // growth worth keeping for the next call
	if cap(c.buf) > 2*len(c.image)+spare {
		c.buf = []byte{}
	}
	c.buf = append(c.buf[:0], c.image...)
	return nil
}

func (c *copied) free() {}
