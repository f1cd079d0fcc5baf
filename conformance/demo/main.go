// Demo runs Tenon with every shipped plugin on a local control plane. It is
// behind "make demo" and, with -dev, "make dev".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

const interruptedCode = 130

func main() {
	dev := flag.Bool("dev", false, "apply nothing, and stay up until interrupted")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	// A closed terminal or pipe must not skip the cleanup either.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, *dev)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case err != nil && interrupted:
		os.Exit(interruptedCode)
	case err != nil:
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dev bool) error {
	var env environment
	defer func() {
		heading("Stopping")
		env.stop()
		say("no process or temporary file is left")
	}()
	if dev {
		if err := env.start(ctx); err != nil {
			return err
		}
		return stayUp(ctx, &env)
	}
	if err := env.start(ctx, examplePolicy); err != nil {
		return err
	}
	for _, show := range []func(context.Context, *environment) error{showPlacement, showRefusal, showPlatform, showTree} {
		if err := show(ctx, &env); err != nil {
			return errors.Join(err, env.hostLog())
		}
	}
	return nil
}
