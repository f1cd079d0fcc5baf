package meter

import (
	"encoding/binary"
	"fmt"
	"math"
)

// reader decodes a range of the module. The first error sticks and ends all
// further reading, so callers check once, when they are done.
type reader struct {
	buf      []byte // the whole module, so that positions are file offsets
	pos, end int
	err      *error // shared with the readers of nested ranges
}

func (r *reader) fail(format string, args ...any) {
	if *r.err == nil {
		*r.err = fmt.Errorf("at byte %d: %s", r.pos, fmt.Sprintf(format, args...))
	}
	r.pos = r.end
}

func (r *reader) more() bool { return r.pos < r.end && *r.err == nil }

func (r *reader) rest() []byte { return r.buf[r.pos:r.end] }

func (r *reader) done() {
	if r.more() {
		r.fail("unexpected bytes at the end of a section")
	}
}

func (r *reader) u8() byte {
	if r.pos == r.end {
		r.fail("truncated")
		return 0
	}
	r.pos++
	return r.buf[r.pos-1]
}

func (r *reader) bytes(n uint32) []byte {
	if uint64(n) > uint64(r.end-r.pos) {
		r.fail("truncated")
		return nil
	}
	r.pos += int(n)
	return r.buf[r.pos-int(n) : r.pos]
}

func (r *reader) u32() uint32 {
	v, n := binary.Uvarint(r.rest())
	switch {
	case n == 0:
		r.fail("truncated")
	case n < 0 || n > 5 || v > math.MaxUint32:
		r.fail("integer too large")
	default:
		r.pos += n
		return uint32(v)
	}
	return 0
}

// signed reads a signed LEB128 of at most maxBytes.
func (r *reader) signed(maxBytes int) int64 {
	var v int64
	for shift := 0; shift < 7*maxBytes; {
		b := r.u8()
		v |= int64(b&0x7f) << shift
		shift += 7
		if b < 0x80 {
			if b&0x40 != 0 {
				v |= -1 << shift
			}
			return v
		}
	}
	r.fail("integer too large")
	return 0
}

// index reads an index into a space of n things.
func (r *reader) index(what string, n int) uint32 {
	i := r.u32()
	if uint64(i) >= uint64(n) {
		r.fail("%s %d does not exist", what, i)
		return 0
	}
	return i
}

// count reads a vector's length. Each element takes a byte at least, which
// bounds what a decoder that believes the length can be made to allocate.
func (r *reader) count() uint32 {
	n := r.u32()
	if uint64(n) > uint64(r.end-r.pos) {
		r.fail("truncated")
		return 0
	}
	return n
}

// each calls f for every element of a vector of at most limit elements.
func (r *reader) each(what string, limit uint32, f func()) {
	n := r.count()
	if n > limit {
		r.fail("%d %s, over the limit of %d", n, what, limit)
	}
	for ; n > 0 && *r.err == nil; n-- {
		f()
	}
}

func (r *reader) name() string { return string(r.bytes(r.u32())) }

// sized returns a reader of the length-prefixed range that comes next.
func (r *reader) sized() reader {
	n := len(r.bytes(r.u32()))
	return reader{buf: r.buf, pos: r.pos - n, end: r.pos, err: r.err}
}

func (r *reader) valueType() byte {
	t := r.u8()
	if typeNames[t] == "" {
		r.fail("unsupported value type 0x%02x", t)
	}
	return t
}

// limits reads the size range of a table or memory.
func (r *reader) limits() (least, most uint32) {
	flags := r.u8()
	if flags > 1 {
		r.fail("shared and 64-bit memories and tables are not supported")
	}
	least, most = r.u32(), math.MaxUint32
	if flags == 1 {
		most = r.u32()
	}
	return least, most
}

func appendU32(b []byte, v uint32) []byte { return binary.AppendUvarint(b, uint64(v)) }

func appendSized[T string | []byte](b []byte, content T) []byte {
	return append(appendU32(b, uint32(len(content))), content...)
}
