package crash

import (
	"os"
	"testing"
)

func TestEndsTheProcess(*testing.T) { os.Exit(3) }
