package meter

import "slices"

// BytesPerFuel is how many bytes one unit of fuel copies or fills.
const BytesPerFuel = 1 << bytesPerFuelShift

const (
	bytesPerFuelShift = 5
	// maxRun is how many instructions may run on one unit of fuel. Without it,
	// a long stretch of code would keep the host waiting for a whole slice.
	maxRun = 500
	// These leave compiled code, and the runtime allocates for each ref.func.
	growShift    = 5
	refFuncShift = 12
)

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opSelectTyped  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstAccess  = 0x28
	opLastAccess   = 0x3e
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45
	opI64LtS       = 0x53
	opI64Sub       = 0x7d
	opI64Shl       = 0x86
	opI64ShrU      = 0x88
	opI64ExtendU   = 0xad
	opLastNumeric  = 0xc4
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opBulk         = 0xfc
	opVector       = 0xfd

	vectorConst = 12
	emptyBlock  = 0x40
)

type rewriter struct {
	*Module
	Metered

	// Code to insert. Each leaves the operand stack as it finds it.
	tick, taint               []byte
	chargeBytes, chargeItems  []byte // by the length on top of the stack
	chargeGrow, chargeRefFunc []byte

	locals uint64 // declared so far, in all functions
	run    int    // the most instructions since a charge, on any path to here
	blocks []block
}

// block holds the longest runs that arrive at a block's start and end.
type block struct{ start, end int }

func newRewriter(m *Module) *rewriter {
	global := func(op byte, i int) []byte { return appendU32([]byte{op}, uint32(len(m.globals)+i)) }
	const fuel, tainted, length = 0, 1, 2
	charge := func(amount ...byte) []byte {
		return slices.Concat(
			global(opGlobalGet, fuel), amount, []byte{opI64Sub}, global(opGlobalSet, fuel),
			global(opGlobalGet, fuel), []byte{opI64Const, 0, opI64LtS, opIf, emptyBlock},
			appendU32([]byte{opCall}, uint32(len(m.Imports))), []byte{opEnd})
	}
	byLength := func(shift byte) []byte {
		amount := append(global(opGlobalGet, length), opI64ExtendU, opI64Const, shift, opI64ShrU)
		return slices.Concat(global(opGlobalSet, length), charge(amount...), global(opGlobalGet, length))
	}
	return &rewriter{
		Module:        m,
		tick:          charge(opI64Const, 1),
		taint:         append([]byte{opI32Const, 1}, global(opGlobalSet, tainted)...),
		chargeBytes:   byLength(bytesPerFuelShift),
		chargeItems:   byLength(0),
		chargeGrow:    charge(opI64Const, 1, opI64Const, growShift, opI64Shl),
		chargeRefFunc: charge(opI64Const, 1, opI64Const, refFuncShift, opI64Shl),
	}
}

// body rewrites one function.
func (w *rewriter) body(out []byte, r *reader) []byte {
	from, before := r.pos, w.locals
	r.each("locals", maxLocals, func() {
		w.locals += uint64(r.u32())
		r.valueType()
	})
	if w.locals-before > maxLocals || w.locals > maxTotalLocals {
		r.fail("too many locals: the limits are %d in a function and %d in all", maxLocals, maxTotalLocals)
	}
	out = append(append(out, r.buf[from:r.pos]...), w.tick...)
	w.run, w.blocks = 0, append(w.blocks[:0], block{})
	for len(w.blocks) > 0 && *r.err == nil {
		if w.run++; w.run > maxRun {
			out, w.run = append(out, w.tick...), 0
		}
		out = w.instruction(out, r)
	}
	r.done()
	return out
}

func (w *rewriter) instruction(out []byte, r *reader) []byte {
	from := r.pos
	switch op := r.u8(); op {
	case opUnreachable, opReturn:
		w.run = 0
	case opNop, opDrop, opSelect, opRefIsNull:
	case opBlock, opIf:
		w.open(r)
	case opLoop:
		w.open(r)
		w.run = 0
		return append(append(out, r.buf[from:r.pos]...), w.tick...)
	case opElse:
		b := &w.blocks[len(w.blocks)-1]
		b.end, w.run = max(b.end, w.run), b.start
	case opEnd:
		b := w.blocks[len(w.blocks)-1]
		w.run, w.blocks = max(w.run, b.start, b.end), w.blocks[:len(w.blocks)-1]
	case opBrIf:
		w.branch(r)
	case opBrTable:
		r.each("branch targets", maxEntries, func() { w.branch(r) })
		fallthrough
	case opBr:
		w.branch(r)
		w.run = 0
	case opCall:
		return appendU32(append(out, op), w.function(r))
	case opRefFunc:
		out = append(append(out, w.taint...), w.chargeRefFunc...)
		return appendU32(append(out, op), w.function(r))
	case opCallIndirect:
		r.index("type", len(w.types))
		r.u32()
	case opSelectTyped:
		r.each("result types", 1, func() { r.valueType() })
	case opLocalGet, opLocalSet, opLocalTee, opTableGet:
		r.u32()
	case opGlobalGet:
		r.index("global", len(w.globals))
	case opGlobalSet:
		if i := r.index("global", len(w.globals)); *r.err == nil && !w.globals[i].number {
			out = append(out, w.taint...)
		}
	case opTableSet:
		r.u32()
		out = append(out, w.taint...)
	case opMemorySize:
		memoryIndex(r)
	case opMemoryGrow:
		memoryIndex(r)
		out = append(out, w.chargeGrow...)
	case opBulk:
		out = w.bulk(out, r)
	case opVector:
		vectorImmediates(r)
	default:
		switch {
		case op >= opFirstNumeric && op <= opLastNumeric:
		case op >= opFirstAccess && op <= opLastAccess:
			memoryArgument(r)
		case !literal(op, r):
			r.fail("unsupported opcode 0x%02x", op)
		}
	}
	return append(out, r.buf[from:r.pos]...)
}

func (w *rewriter) open(r *reader) {
	w.blocks = append(w.blocks, block{start: w.run})
	from := r.pos
	switch t := r.signed(5); {
	case t >= int64(len(w.types)):
		r.fail("type %d does not exist", t)
	case t < 0 && (r.pos != from+1 || r.buf[from] != emptyBlock && typeNames[r.buf[from]] == ""):
		r.fail("unsupported block type")
	}
}

func (w *rewriter) branch(r *reader) {
	b := &w.blocks[len(w.blocks)-1-int(r.index("label", len(w.blocks)))]
	b.end = max(b.end, w.run)
}

// bulk reads an instruction with the 0xfc prefix and appends what precedes it.
func (w *rewriter) bulk(out []byte, r *reader) []byte {
	// One byte, not LEB128: the runtime's validator and compiler must see the
	// same instruction boundaries as this decoder does.
	switch op := r.u8(); op {
	case 0, 1, 2, 3, 4, 5, 6, 7: // saturating truncations
	case 8, 10, 11: // memory.init, memory.copy, memory.fill
		switch op {
		case 8:
			r.u32()
		case 10:
			memoryIndex(r)
		}
		memoryIndex(r)
		out = append(out, w.chargeBytes...)
	case 9, 13: // data.drop, elem.drop
		r.u32()
		out = append(out, w.taint...)
	case 12, 14: // table.init, table.copy
		r.u32()
		fallthrough
	case 15, 17: // table.grow, table.fill
		r.u32()
		out = append(append(out, w.taint...), w.chargeItems...)
	case 16: // table.size
		r.u32()
	default:
		r.fail("unsupported opcode 0xfc 0x%02x", op)
	}
	return out
}

// unassignedVectorOps are the gaps in the SIMD opcodes of WebAssembly 2.0.
var unassignedVectorOps = []uint32{
	154, 162, 165, 166, 175, 176, 178, 179, 180, 187, 194, 197, 198, 207, 208, 210, 211, 212, 226, 238,
}

func vectorImmediates(r *reader) {
	from := r.pos
	switch op := r.u32(); {
	case op > 255 || slices.Contains(unassignedVectorOps, op) || r.pos-from != 1+int(op>>7):
		r.fail("unsupported opcode 0xfd 0x%02x", op)
	case op <= 11, op == 92, op == 93: // loads and stores
		memoryArgument(r)
	case op <= 13: // v128.const, i8x16.shuffle
		r.bytes(16)
	case op >= 21 && op <= 34: // extract or replace a lane
		r.u8()
	case op >= 84 && op <= 91: // load or store a lane
		memoryArgument(r)
		r.u8()
	}
}

func memoryIndex(r *reader) {
	if r.u8() != 0 {
		r.fail("only one memory is supported")
	}
}

func memoryArgument(r *reader) {
	r.index("alignment", 5)
	r.u32()
}

// literal skips the operand of op if op pushes a number or a null reference.
func literal(op byte, r *reader) bool {
	switch op {
	case opI32Const:
		r.signed(5)
	case opI64Const:
		r.signed(10)
	case opF32Const:
		r.bytes(4)
	case opF64Const:
		r.bytes(8)
	case opRefNull:
		r.valueType()
	default:
		return false
	}
	return true
}
