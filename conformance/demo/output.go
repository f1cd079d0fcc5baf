package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

const (
	// stepLimit is long because only a failing step spends it.
	stepLimit = 5 * time.Minute
	heartbeat = 10 * time.Second
)

func heading(text string) { fmt.Printf("\n%s\n", text) }

func say(format string, args ...any) { fmt.Printf("  "+format+"\n", args...) }

func table(rows [][]string) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(w, "  "+strings.Join(row, "\t"))
	}
	_ = w.Flush()
}

// step says what it is about to do, and shows that it is alive while that takes long.
func step(ctx context.Context, what string, do func(context.Context) error) error {
	say("%s", what)
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer cancel()
	beating.Go(func() {
		for elapsed := heartbeat; ; elapsed += heartbeat {
			select {
			case <-ctx.Done():
				return
			case <-time.After(heartbeat):
				say("  ... %s", elapsed)
			}
		}
	})
	if err := do(ctx); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
