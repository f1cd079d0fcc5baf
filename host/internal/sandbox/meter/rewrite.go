package meter

import (
	"strconv"
	"unicode/utf8"
)

const reserved = "tenon:"

// What a metered module imports and exports beyond the original.
const (
	// HostModule and Refuel name a function "()" that the module calls
	// whenever Fuel is negative. It must raise Fuel or abort the call.
	HostModule = reserved + "meter"
	Refuel     = "refuel"
	// Fuel is an i64 global that counts down.
	Fuel = reserved + "fuel"
	// Tainted is an i32 global, set once the module changes state that is
	// neither in its memory nor in Metered.Globals, such as a table.
	Tainted = reserved + "tainted"
	// Start is the start function, if any. Instantiation no longer runs it.
	Start = reserved + "start"
)

// Metered is a rewritten module.
type Metered struct {
	Wasm []byte
	// Globals are the export names of the mutable numeric globals.
	Globals []string
	// Data is what the host must write to memory before it runs any code.
	// Go emits tens of thousands of segments, which a runtime would keep and
	// apply to every instance. They alias the original module.
	Data []Segment
}

// Segment is a part of the initial memory.
type Segment struct {
	Offset uint32
	Bytes  []byte
}

// Rewrite meters the module. It accepts any input and refuses every index
// that would reach what it adds, but it does not check types.
func (m *Module) Rewrite() (*Metered, error) {
	var err error
	w := newRewriter(m)
	code := len(m.sections[secCode].rest())
	out := append(make([]byte, 0, code+code/4+len(m.names.rest())+4096), header...)
	for _, id := range sectionOrder {
		r := m.sections[id]
		if !m.has(id) {
			if id != secType && id != secImport && id != secGlobal && id != secExport {
				continue
			}
			r = reader{buf: []byte{0}, end: 1} // an empty vector to add to
		}
		r.err = &err
		switch {
		case id == secStart: // became an export
		case id == secData && !m.has(secDataCount): // so no instruction names a segment
			w.Data = m.segments(&r)
		default:
			out = appendSection(out, id, func(b []byte) []byte { return w.section(b, id, &r) })
			r.done()
		}
	}
	if err != nil {
		return nil, err
	}
	w.Wasm = m.appendNames(out)
	return &w.Metered, nil
}

// appendSection writes the size padded to five bytes, so that the content can
// be built in place.
func appendSection(out []byte, id byte, content func([]byte) []byte) []byte {
	at := len(out) + 1
	out = content(append(out, id, 0x80, 0x80, 0x80, 0x80, 0))
	for i, size := at, len(out)-at-5; size > 0; i, size = i+1, size>>7 {
		out[i] |= byte(size & 0x7f)
	}
	return out
}

// function reads a function index and returns where that function is now that
// Refuel follows the imports.
func (m *Module) function(r *reader) uint32 {
	i := r.index("function", len(m.functions))
	if int(i) >= len(m.Imports) {
		i++
	}
	return i
}

func (w *rewriter) section(out []byte, id byte, r *reader) []byte {
	// vector rewrites each element, leaving room in the count for added ones.
	vector := func(what string, limit, added uint32, element func()) {
		peek := *r
		out = appendU32(out, peek.count()+added)
		r.each(what, limit, element)
	}
	switch id {
	case secType:
		out = appendU32(out, r.count()+1)
		out = append(append(out, r.rest()...), 0x60, 0, 0)
	case secImport:
		out = appendU32(out, r.count()+1)
		out = appendSized(appendSized(append(out, r.rest()...), HostModule), Refuel)
		out = appendU32(append(out, kindFunction), uint32(len(w.types)))
	case secTable:
		vector("tables", maxTables, 0, func() {
			out = append(out, r.valueType(), 1)
			least, most := r.limits()
			if least > maxTableSize {
				r.fail("a table of %d elements, over the limit of %d", least, maxTableSize)
			}
			out = appendU32(appendU32(out, least), min(most, maxTableSize))
		})
		return out
	case secGlobal:
		vector("globals", maxGlobals, 3, func() { out = w.constant(append(out, r.bytes(2)...), r) })
		return append(out, // fuel, tainted, length
			typeI64, 1, opI64Const, 0, opEnd, typeI32, 1, opI32Const, 0, opEnd, typeI32, 1, opI32Const, 0, opEnd)
	case secExport:
		added, n := w.addedExports(r.err)
		vector("exports", maxEntries, n, func() {
			out = appendSized(out, r.name())
			if kind := r.u8(); kind == kindFunction {
				out = appendU32(append(out, kind), w.function(r))
			} else {
				out = appendU32(append(out, kind), r.u32())
			}
		})
		return append(out, added...)
	case secElement:
		vector("element segments", maxEntries, 0, func() { out = w.element(out, r) })
		return out
	case secCode:
		var scratch []byte
		vector("functions", maxEntries, 0, func() {
			body := r.sized()
			scratch = w.body(scratch[:0], &body)
			out = appendSized(out, scratch)
		})
		return out
	case secData:
		checked := *r
		w.segments(&checked)
		fallthrough
	default:
		out = append(out, r.rest()...)
	}
	r.pos = r.end
	return out
}

func (w *rewriter) addedExports(err *error) (out []byte, n uint32) {
	add := func(name string, kind byte, index uint32) {
		out = appendU32(append(appendSized(out, name), kind), index)
		n++
	}
	add(Fuel, kindGlobal, uint32(len(w.globals)))
	add(Tainted, kindGlobal, uint32(len(w.globals))+1)
	for i, g := range w.globals {
		if g.mutable && g.number {
			name := reserved + strconv.Itoa(i)
			add(name, kindGlobal, uint32(i))
			w.Globals = append(w.Globals, name)
		}
	}
	if r := w.sections[secStart]; w.has(secStart) {
		r.err = err
		add(Start, kindFunction, w.function(&r))
		r.done()
	}
	return out, n
}

// constant copies a constant expression. With no imported globals, that is
// always one literal.
func (m *Module) constant(out []byte, r *reader) []byte {
	from := r.pos
	switch op := r.u8(); {
	case op == opRefFunc:
		out = appendU32(append(out, op), m.function(r))
		from = r.pos
	case op == opVector && r.u8() == vectorConst:
		r.bytes(16)
	case !literal(op, r):
		r.fail("unsupported constant expression")
	}
	if r.u8() != opEnd {
		r.fail("unsupported constant expression")
	}
	return append(out, r.buf[from:r.pos]...)
}

func (m *Module) element(out []byte, r *reader) []byte {
	const inactive, namesTable, expressions = 1, 2, 4
	flags := r.index("kind of element segment", 8)
	out = appendU32(out, flags)
	if flags&inactive == 0 {
		if flags&namesTable != 0 {
			out = appendU32(out, r.u32())
		}
		out = m.constant(out, r)
	}
	if flags&(inactive|namesTable) != 0 {
		out = append(out, r.valueTypeOrKind())
	}
	peek := *r
	out = appendU32(out, peek.count())
	r.each("elements", maxTableSize, func() {
		if flags&expressions != 0 {
			out = m.constant(out, r)
		} else {
			out = appendU32(out, m.function(r))
		}
	})
	return out
}

// valueTypeOrKind reads the type of an element segment, where 0 is funcref.
func (r *reader) valueTypeOrKind() byte {
	if r.more() && r.rest()[0] == 0 {
		return r.u8()
	}
	return r.valueType()
}

// segments returns the active data segments.
func (m *Module) segments(r *reader) []Segment {
	const passive, namesMemory = 1, 2
	peek := *r
	active := make([]Segment, 0, min(peek.count(), maxEntries))
	r.each("data segments", maxEntries, func() {
		switch r.index("kind of data segment", 3) {
		case passive:
			r.sized()
			return
		case namesMemory:
			r.index("memory", 1)
		}
		op, offset, end := r.u8(), uint32(r.signed(5)), r.u8()
		if op != opI32Const || end != opEnd {
			r.fail("unsupported constant expression")
		}
		s := Segment{Offset: offset, Bytes: r.bytes(r.u32())}
		if uint64(offset)+uint64(len(s.Bytes)) > uint64(m.MemoryPages)<<16 {
			r.fail("a data segment lies outside the memory")
		}
		active = append(active, s)
	})
	r.done()
	return active
}

// appendNames carries over the function names, for stack traces. Like any
// custom section, a malformed one is ignored.
func (m *Module) appendNames(out []byte) []byte {
	const functionNames = 1
	var err error
	r := m.names
	r.err = &err
	for r.more() {
		id, sub := r.u8(), r.sized()
		if id != functionNames {
			continue
		}
		named := appendSection(out, secCustom, func(b []byte) []byte {
			return appendSection(appendSized(b, "name"), functionNames, func(b []byte) []byte {
				peek := sub
				b = appendU32(b, peek.count())
				sub.each("names", maxEntries, func() {
					b = appendU32(b, m.function(&sub))
					name := sub.bytes(sub.u32())
					if !utf8.Valid(name) {
						sub.fail("invalid name")
					}
					b = appendSized(b, name)
				})
				return b
			})
		})
		if err == nil {
			return named
		}
	}
	return out
}
