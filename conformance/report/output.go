package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/jstemmer/go-junit-report/v2/junit"
)

var (
	location = regexp.MustCompile(`(?m)^\s*\w+\.go:\d+: `)
	// A word starts after a small letter, or at the last of several capitals.
	afterSmall    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	afterCapitals = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
	plurals       = strings.NewReplacer("AP Is", "APIs", "CR Ds", "CRDs")
)

// title turns TestAPIServerRestarts/at_once into "API server restarts: at once".
func (r result) title() string {
	if r.name == "" {
		return "the package as a whole"
	}
	name, subtest, nested := strings.Cut(strings.TrimPrefix(r.name, "Test"), "/")
	words := strings.Fields(plurals.Replace(afterCapitals.ReplaceAllString(afterSmall.ReplaceAllString(name, "$1 $2"), "$1 $2")))
	for i, word := range words {
		if word[1:] == strings.ToLower(word[1:]) {
			words[i] = strings.ToLower(word)
		}
	}
	title := strings.Join(words, " ")
	if nested {
		title += ": " + strings.NewReplacer("_", " ", "/", ": ").Replace(subtest)
	}
	return printable(title)
}

// reason is the first line that the test logged.
func (r result) reason() string {
	line, _, _ := strings.Cut(strings.TrimSpace(location.ReplaceAllString(r.output, "")), "\n")
	return line
}

func printSuite(w io.Writer, s suite) {
	_, _ = fmt.Fprintf(w, "\n%s (%.0f s)\n", s.name, s.seconds)
	for _, r := range s.results {
		row := r.title()
		if r.outcome == skip {
			row += " (" + r.reason() + ")"
		}
		_, _ = fmt.Fprintf(w, "  %s  %s\n", strings.ToUpper(r.outcome), row)
	}
}

// printSummary prints each failure's output, then the count of each outcome.
func printSummary(w io.Writer, suites []suite) map[string]int {
	counts := map[string]int{}
	for _, s := range suites {
		for _, r := range s.results {
			if counts[r.outcome]++; r.outcome == fail {
				_, _ = fmt.Fprintf(w, "\nFAIL  %s %s\n%s", s.name, r.name, r.output)
			}
		}
	}
	_, _ = fmt.Fprintf(w, "\n%d passed, %d failed, %d skipped\n", counts[pass], counts[fail], counts[skip])
	return counts
}

func writeJUnit(file string, suites []suite) error {
	report := junit.Testsuites{Name: "tenon conformance"}
	for i, s := range suites {
		tests := junit.Testsuite{Name: s.name, ID: i, Time: fmt.Sprintf("%.3f", s.seconds)}
		for _, r := range s.results {
			test := junit.Testcase{Name: r.title(), Classname: s.name, Time: fmt.Sprintf("%.3f", r.seconds)}
			switch r.outcome {
			case fail:
				test.Failure = &junit.Result{Message: r.reason(), Data: r.output + r.context}
			case skip:
				test.Skipped = &junit.Result{Message: r.reason()}
			}
			tests.AddTestcase(test)
		}
		report.AddSuite(tests)
	}
	var text bytes.Buffer
	if err := report.WriteXML(&text); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return os.WriteFile(file, text.Bytes(), 0o644)
}
