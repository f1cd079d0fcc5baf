package sandbox

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// Few writes and many take different ways back to the image.
func TestResetUndoesEveryWrite(t *testing.T) {
	const limit = 16 << 20
	random := rand.New(rand.NewPCG(1, 2))
	want := make([]byte, limit)
	content := want[:2<<20]
	for range 20 { // few enough to leave holes
		content[random.IntN(len(content))] = 0xaa
	}
	for name, capture := range imagers {
		saved := capture(content)
		defer saved.close()
		b, err := saved.open(limit)
		if err != nil {
			t.Fatal(err)
		}
		defer b.free()
		var written []int
		for round, writes := range []int{0, 1, 50, 50, 5000, 3, 300, 0, 50, 0} {
			if err := b.reset(); err != nil {
				t.Fatal(err)
			}
			memory := b.resize(limit)
			if !bytes.Equal(memory[:len(content)], content) {
				t.Fatalf("%s, round %d: the memory differs from the image", name, round)
			}
			// Only these: reading it all would make too many pages resident to keep.
			for _, at := range written {
				if memory[at] != want[at] {
					t.Fatalf("%s, round %d: the write at %d remains", name, round, at)
				}
			}
			written = nil
			for range writes {
				at := random.IntN(limit)
				memory[at], written = 0xff, append(written, at)
			}
		}
	}
}
