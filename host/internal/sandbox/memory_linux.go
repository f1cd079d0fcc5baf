package sandbox

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mappedImage is an in-memory file that each instance maps privately. They
// share the pages that they only read, and a restore costs only the pages that
// a call touched. None of it is on Go's heap.
type mappedImage struct {
	file    *os.File
	content []byte // the file, mapped for reading
}

func newImage(content []byte) image {
	if len(content) == 0 {
		return mappedImage{}
	}
	file, err := sparseFile(content)
	if err != nil { // some seccomp profiles forbid memfd_create
		return newCopiedImage(content)
	}
	view, err := unix.Mmap(int(file.Fd()), 0, len(content), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		_ = file.Close()
		return newCopiedImage(content)
	}
	return mappedImage{file, view}
}

func sparseFile(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("tenon-snapshot", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "snapshot")
	err = file.Truncate(int64(len(content)))
	zeros := make([]byte, pageSize)
	for at := 0; at < len(content) && err == nil; at += pageSize {
		if page := content[at : at+pageSize]; !bytes.Equal(page, zeros) {
			_, err = file.WriteAt(page, int64(at))
		}
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func (i mappedImage) open(limit int) (backing, error) {
	const access, private = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_NORESERVE
	region, err := unix.Mmap(-1, 0, limit, access, private|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	m := &mapped{region: region, image: i.content}
	// A huge page would be cleared whole for the first byte that a call writes.
	_ = unix.Madvise(region, unix.MADV_NOHUGEPAGE)
	if i.file != nil {
		start, size := unsafe.Pointer(&region[0]), uintptr(len(i.content))
		if _, err := unix.MmapPtr(int(i.file.Fd()), 0, start, size, access, private|unix.MAP_FIXED); err != nil {
			m.free()
			return nil, err
		}
	}
	return m, nil
}

func (i mappedImage) close() {
	if i.file != nil {
		_ = unix.Munmap(i.content)
		_ = i.file.Close()
	}
}

// maxKept is how much written memory an idle instance may hold on to.
const maxKept = 4 << 20

// pagemap is the kernel's table of this process's pages, or nil.
var pagemap = sync.OnceValue(func() *os.File {
	file, _ := os.Open("/proc/self/pagemap")
	return file
})

// mapped is address space for the whole limit, so the memory never moves.
type mapped struct {
	region, image []byte
	reach         int    // no page past this is resident
	entries       []byte // scratch for reading pagemap
	written       []int  // scratch for the offsets of written pages
}

func (m *mapped) resize(size int) []byte {
	m.reach = max(m.reach, size)
	return m.region[:size:size]
}

// reset overwrites the written pages if they are few, and else discards them.
// The next call mostly writes the same ones, and a page fault costs far more
// than a copy, above all in a virtual machine.
func (m *mapped) reset() error {
	if m.reach == 0 {
		return nil
	}
	if !m.findWritten() {
		resident := m.region[:m.reach]
		m.reach = 0
		return unix.Madvise(resident, unix.MADV_DONTNEED)
	}
	for _, at := range m.written {
		if page := m.region[at : at+os.Getpagesize()]; at < len(m.image) {
			copy(page, m.image[at:])
		} else {
			clear(page)
		}
	}
	return nil
}

// findWritten lists the pages that are this mapping's own. It reports false if
// there are too many or the kernel will not tell.
func (m *mapped) findWritten() bool {
	const entrySize, present, swapped, fileBacked = 8, 1 << 63, 1 << 62, 1 << 61
	if pagemap() == nil {
		return false
	}
	m.region[0]++ // an emulated kernel that misses this write is not believed
	page := os.Getpagesize()
	size := m.reach / page * entrySize
	m.entries, m.written = slices.Grow(m.entries[:0], size)[:size], m.written[:0]
	first := int64(uintptr(unsafe.Pointer(&m.region[0])) / uintptr(page))
	if _, err := pagemap().ReadAt(m.entries, first*entrySize); err != nil {
		return false
	}
	for at := 0; at < size; at += entrySize {
		if entry := binary.NativeEndian.Uint64(m.entries[at:]); entry&(present|swapped) != 0 && entry&fileBacked == 0 {
			if m.written = append(m.written, at/entrySize*page); len(m.written)*page > maxKept {
				return false
			}
		}
	}
	return len(m.written) > 0 && m.written[0] == 0
}

func (m *mapped) free() { _ = unix.Munmap(m.region) }
