package sandbox

import (
	"bytes"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mappedImage is an in-memory file that each instance maps privately. They
// share the pages that they only read, and a restore costs only the pages that
// a call touched. None of it is on Go's heap.
type mappedImage struct {
	file *os.File
	size int
}

func newImage(content []byte) image {
	if len(content) == 0 {
		return mappedImage{}
	}
	file, err := sparseFile(content)
	if err != nil { // some seccomp profiles forbid memfd_create
		return newCopiedImage(content)
	}
	return mappedImage{file, len(content)}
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
	// A huge page would be cleared whole for the first byte that a call writes.
	_ = unix.Madvise(region, unix.MADV_NOHUGEPAGE)
	if i.file != nil {
		start := unsafe.Pointer(&region[0])
		if _, err := unix.MmapPtr(int(i.file.Fd()), 0, start, uintptr(i.size), access, private|unix.MAP_FIXED); err != nil {
			mapped(region).free()
			return nil, err
		}
	}
	return mapped(region), nil
}

func (i mappedImage) close() {
	if i.file != nil {
		_ = i.file.Close()
	}
}

// mapped is address space for the whole limit, so the memory never moves.
type mapped []byte

func (m mapped) resize(size int) []byte { return m[:size:size] }
func (m mapped) reset(used int) error   { return unix.Madvise(m[:used], unix.MADV_DONTNEED) }
func (m mapped) free()                  { _ = unix.Munmap(m) }
