// Bench runs one workload with Tenon and with a hand-written operator, each on
// a fresh API server, and then measures Tenon at scale. It needs Linux's /proc.
// docs/performance.md gives the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"syscall"
)

var (
	runs    = flag.Int("runs", 3, "runs to take the median of")
	widgets = flag.Int("widgets", 500, "Widgets in the comparison")
	only    = flag.String("only", "", "run only the parts that match this `pattern`: compare, widgets, scheduler, secrets, reloads, startup, burner")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := measure(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func measure() error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	if *runs < 1 || *widgets < edits {
		return fmt.Errorf("-runs must be at least 1, and -widgets at least %d", edits)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, part := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"compare", compare}, {"widgets", manyWidgets}, {"scheduler", manyRequests}, {"secrets", unrelatedSecrets},
		{"reloads", reloads}, {"startup", startup}, {"burner", burner},
	} {
		if wanted.MatchString(part.name) {
			if err := part.run(ctx); err != nil {
				return fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	return nil
}
