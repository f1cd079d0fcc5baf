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
		for round, writes := range []int{0, 1, 50, 50, 5000, 3, 900, 900, 0, 50, 0} {
			if err := b.reset(); err != nil {
				t.Fatal(err)
			}
			memory := b.resize(len(content) + pageSize*random.IntN((limit-len(content))/pageSize))
			// Reading it all would make every page resident, so most rounds sample.
			for at := 0; at < len(memory); at += pageSize {
				if (round%3 == 2 || at < len(content)) && !bytes.Equal(memory[at:at+pageSize], want[at:at+pageSize]) {
					t.Fatalf("%s, round %d: the page at %d differs from the image", name, round, at)
				}
			}
			for range writes {
				memory[random.IntN(len(memory))] = 0xff
			}
		}
	}
}
