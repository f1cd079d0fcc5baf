package sandbox

import (
	"cmp"
	"encoding/binary"
	"strings"
)

// Instructions, for guests that no compiler would write.
const (
	unreachable = "\x00"
	block       = "\x02\x40"
	loop        = "\x03\x40"
	ifThen      = "\x04\x40"
	orElse      = "\x05"
	end         = "\x0b"
	drop        = "\x1a"
	load32      = "\x28\x02\x00"
	store32     = "\x36\x02\x00"
	memorySize  = "\x3f\x00"
	memoryGrow  = "\x40\x00"
	add         = "\x6a"
	sub         = "\x6b"
	and         = "\x71"
	memoryCopy  = "\xfc\x0a\x00\x00"
	memoryFill  = "\xfc\x0b\x00"
	refNull     = "\xd0\x70"
	refIsNull   = "\xd1"
	tableGet    = "\x25\x00"
	tableSet    = "\x26\x00"
	tableGrow   = "\xfc\x0f\x00"
	indirect    = "\x11\x00\x00" // of type ()
)

// The functions of an assembled guest.
const (
	fnFinish = iota
	fnRun
	fnHelper // also element 0 of the table
	fnInit
)

func uleb(v int) string { return string(binary.AppendUvarint(nil, uint64(v))) }

func i32(v int) string {
	b := []byte{0x41}
	for ; v < -64 || v > 63; v >>= 7 {
		b = append(b, byte(v)|0x80)
	}
	return string(append(b, byte(v)&0x7f))
}

func br(label int) string             { return "\x0c" + uleb(label) }
func brIf(label int) string           { return "\x0d" + uleb(label) }
func invoke(f int) string             { return "\x10" + uleb(f) }
func getGlobal(i int) string          { return "\x23" + uleb(i) }
func setGlobal(i int) string          { return "\x24" + uleb(i) }
func refFunc(f int) string            { return "\xd2" + uleb(f) }
func sized(s string) string           { return uleb(len(s)) + s }
func vec(items ...string) string      { return uleb(len(items)) + strings.Join(items, "") }
func section(id int, s string) string { return uleb(id) + sized(s) }

// returns hands over an i32 as the result.
func returns(value string) string {
	return i32(0) + value + store32 + i32(0) + i32(4) + invoke(fnFinish)
}

var increment = getGlobal(0) + i32(1) + add + setGlobal(0)

// guest is a module with one page of memory, "data" at address 16, a table of
// two and a mutable global.
type guest struct {
	run, helper, init string
	start             bool   // the helper is the start function
	passiveData       bool   // a passive segment follows the active one
	imports           string // in place of tenon.finish
	runName           string
	memory, table     string // limits
}

func (g guest) wasm() []byte {
	body := func(code string) string { return sized(vec() + code + end) }
	start, dataCount, data := "", "", []string{"\x00" + i32(16) + end + sized("data")}
	if g.start {
		start = section(8, uleb(fnHelper))
	}
	if g.passiveData {
		dataCount, data = section(12, uleb(2)), append(data, "\x01"+sized("more"))
	}
	return []byte("\x00asm\x01\x00\x00\x00" +
		section(1, vec("\x60\x00\x00", "\x60\x01\x7f\x00", "\x60\x02\x7f\x7f\x00")) +
		section(2, vec(cmp.Or(g.imports, sized("tenon")+sized("finish")+"\x00\x02"))) +
		section(3, vec("\x01", "\x00", "\x00")) +
		section(4, vec("\x70"+cmp.Or(g.table, "\x00\x02"))) +
		section(5, vec(cmp.Or(g.memory, "\x00\x01"))) +
		section(6, vec("\x7f\x01"+i32(0)+end)) +
		section(7, vec(
			sized(cmp.Or(g.runName, exportRun))+"\x00"+uleb(fnRun), sized(exportInit)+"\x00"+uleb(fnInit),
			sized("memory")+"\x02\x00", sized("global")+"\x03\x00")) +
		start +
		section(9, vec("\x00"+i32(0)+end+vec(uleb(fnHelper)))) +
		dataCount +
		section(10, vec(body(g.run), body(g.helper), body(g.init))) +
		section(11, vec(data...)) +
		section(0, sized("name")+section(1, vec(uleb(fnRun)+sized("run"), uleb(fnHelper)+sized("helper")))))
}
