package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The outcomes, as "go test -json" names them.
const (
	pass = "pass"
	fail = "fail"
	skip = "skip"
)

// event is a line of "go test -json".
type event struct {
	Action, Package, Test, Output string
	ImportPath, FailedBuild       string
	Elapsed                       float64
}

// result is a test's. It has no outcome if the test never ended.
type result struct {
	name, outcome, output string
	// context is the output of the test around this one, for JUnit.
	context string
	seconds float64
}

// suite is a package's results, one for each row of the table.
type suite struct {
	name    string
	seconds float64
	results []result
}

var framing = regexp.MustCompile(`^\s*(=== (RUN|PAUSE|CONT|NAME)|--- (PASS|FAIL|SKIP):)`)

// collect reads events, and hands over each package that has tests when it ends.
func collect(events io.Reader, done func(suite)) error {
	// A package's own result has no name.
	packages, builds := map[string][]result{}, map[string]string{}
	for decoder := json.NewDecoder(events); ; {
		var e event
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			_, _ = io.Copy(io.Discard, events) // or the tests would block
			return fmt.Errorf("read the output of go test: %w", err)
		}
		if e.Package == "" {
			builds[e.ImportPath] += e.Output
			continue
		}
		i := slices.IndexFunc(packages[e.Package], func(r result) bool { return r.name == e.Test })
		if i < 0 {
			i = len(packages[e.Package])
			packages[e.Package] = append(packages[e.Package], result{name: e.Test})
		}
		r := &packages[e.Package][i]
		switch e.Action {
		case "output":
			if !framing.MatchString(e.Output) {
				r.output += printable(e.Output)
			}
		case pass, fail, skip:
			r.outcome, r.seconds = e.Action, e.Elapsed
			if e.Test == "" && e.Action != skip {
				r.output = printable(builds[e.FailedBuild]) + r.output
				done(suite{path.Base(e.Package), e.Elapsed, rows(packages[e.Package])})
			}
		}
	}
}

// rows has the innermost tests, and any other failure that they do not account for.
func rows(all []result) (shown []result) {
	for _, r := range all {
		var inner, innerFailed bool
		for _, other := range all {
			if other.name != r.name && (r.name == "" || strings.HasPrefix(other.name, r.name+"/")) {
				inner, innerFailed = true, innerFailed || other.outcome == fail || other.outcome == ""
			}
		}
		if r.outcome == "" {
			r.outcome, r.output = fail, r.output+"the test did not finish\n"
		}
		switch {
		case r.outcome == fail && !innerFailed, r.name != "" && !inner:
			shown = append(shown, r)
		case r.outcome == fail && r.name != "":
			// What a test logs, such as the host's log, explains its subtests' failures.
			for i := range all {
				if strings.HasPrefix(all[i].name, r.name+"/") && all[i].outcome == fail {
					all[i].context += r.output
					break
				}
			}
		}
	}
	return shown
}

// printable keeps a plugin's words from steering the terminal or breaking the XML.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
