// Package meter rewrites a WebAssembly 2.0 module so that it counts fuel and
// so that a host can save and restore its state.
package meter

import (
	"bytes"
	"errors"
	"iter"
	"strings"
)

// Bounds on what a module declares, which the host pays for in memory.
const (
	maxEntries     = 1_000_000 // of any vector without a bound of its own
	maxGlobals     = 10_000
	maxParams      = 1_000
	maxLocals      = 50_000
	maxTotalLocals = 16 << 20
	maxTables      = 8
	maxTableSize   = 1 << 18
)

const header = "\x00asm\x01\x00\x00\x00"

const (
	secCustom = iota
	secType
	secImport
	secFunction
	secTable
	secMemory
	secGlobal
	secExport
	secStart
	secElement
	secCode
	secData
	secDataCount
)

var sectionOrder = []byte{
	secType, secImport, secFunction, secTable, secMemory, secGlobal,
	secExport, secStart, secElement, secDataCount, secCode, secData,
}

const (
	kindFunction = 0
	kindMemory   = 2
	kindGlobal   = 3

	typeI32 = 0x7f
	typeI64 = 0x7e
	typeF64 = 0x7c
)

var typeNames = [256]string{
	0x7f: "i32", 0x7e: "i64", 0x7d: "f32", 0x7c: "f64", 0x7b: "v128", 0x70: "funcref", 0x6f: "externref",
}

// Memory is the Type of an exported memory.
const Memory = "memory"

// Symbol is an import or export. A function's Type reads like "(i32, i32) -> i32".
type Symbol struct{ Module, Name, Type string }

// Module is a parsed module. It aliases the bytes it was parsed from.
type Module struct {
	Imports     []Symbol // all of them functions
	Exports     []Symbol
	MemoryPages uint32 // the memory's initial size

	wasm      []byte
	sections  [secDataCount + 1]reader // the zero reader where absent
	names     reader
	types     []string
	functions []uint32 // the type of each, imports first
	globals   []global
}

type global struct {
	mutable bool
	number  bool // so a host can copy its value between instances
}

// Parse reads a module's sections and declarations, but not its code.
func Parse(wasm []byte) (*Module, error) {
	if !bytes.HasPrefix(wasm, []byte(header)) {
		return nil, errors.New("no WebAssembly 1 header")
	}
	var err error
	m := &Module{wasm: wasm}
	r := reader{buf: wasm, pos: len(header), end: len(wasm), err: &err}
	allowed := sectionOrder
	for r.more() {
		id, body := r.u8(), r.sized()
		if id == secCustom {
			if body.name() == "name" {
				m.names = body
			}
			continue
		}
		at := bytes.IndexByte(allowed, id)
		if at < 0 {
			body.fail("section %d is unsupported, repeated or out of order", id)
			break
		}
		allowed = allowed[at+1:]
		m.sections[id] = body
		m.declare(id, &body)
	}
	bodies := 0
	if code := m.sections[secCode]; m.has(secCode) {
		bodies = int(code.count())
	}
	if declared := len(m.functions) - len(m.Imports); bodies != declared {
		r.fail("truncated: %d functions are declared and %d have code", declared, bodies)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Module) has(section byte) bool { return m.sections[section].buf != nil }

func (m *Module) declare(section byte, r *reader) {
	switch section {
	case secType:
		r.each("types", maxEntries, func() { m.types = append(m.types, signature(r)) })
	case secImport:
		r.each("imports", maxParams, func() {
			s := Symbol{Module: r.name(), Name: r.name()}
			if r.u8() != kindFunction {
				r.fail("import %q of %q is not a function", s.Name, s.Module)
			}
			if t := r.index("type", len(m.types)); *r.err == nil {
				s.Type = m.types[t]
				m.Imports, m.functions = append(m.Imports, s), append(m.functions, t)
			}
		})
	case secFunction:
		r.each("functions", maxEntries, func() { m.functions = append(m.functions, r.index("type", len(m.types))) })
	case secMemory:
		r.each("memories", 1, func() { m.MemoryPages, _ = r.limits() })
	case secGlobal:
		r.each("globals", maxGlobals, func() {
			number, mutable := r.valueType() >= typeF64, r.u8() != 0
			m.globals = append(m.globals, global{mutable: mutable, number: number})
			m.constant(nil, r)
		})
	case secExport:
		r.each("exports", maxEntries, func() { m.declareExport(r) })
	default:
		return
	}
	r.done()
}

func (m *Module) declareExport(r *reader) {
	s := Symbol{Name: r.name()}
	if strings.HasPrefix(s.Name, reserved) {
		r.fail("export name %q is reserved", s.Name)
	}
	switch r.u8() {
	case kindFunction:
		if f := r.index("function", len(m.functions)); *r.err == nil {
			s.Type = m.types[m.functions[f]]
		}
	case kindGlobal:
		r.index("global", len(m.globals))
	case kindMemory:
		r.index("memory", 1)
		s.Type = Memory
	default:
		r.u32()
	}
	m.Exports = append(m.Exports, s)
}

func signature(r *reader) string {
	if r.u8() != 0x60 {
		r.fail("only function types are supported")
	}
	list := func() string {
		var names []string
		r.each("parameters or results", maxParams, func() { names = append(names, typeNames[r.valueType()]) })
		return strings.Join(names, ", ")
	}
	s := "(" + list() + ")"
	if results := list(); results != "" {
		s += " -> " + results
	}
	return s
}

// Stripped yields, in pieces, the module without its custom sections.
func (m *Module) Stripped() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		more := yield([]byte(header))
		for _, id := range sectionOrder {
			if more && m.has(id) {
				body := m.sections[id].rest()
				more = yield(appendU32([]byte{id}, uint32(len(body)))) && yield(body)
			}
		}
	}
}
