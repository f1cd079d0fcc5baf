package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue"
	cueerrors "cuelang.org/go/cue/errors"
	"cuelang.org/go/cue/token"
)

// maxFaults is how many faults one error lists.
const maxFaults = 10

// fieldPath leads into a document. A step is a key (string) or an index (int).
type fieldPath []any

func (p fieldPath) with(steps ...any) fieldPath { return append(slices.Clip(p), steps...) }

var plainKey = regexp.MustCompile(`^[A-Za-z0-9_#-]{1,64}$`)

func (p fieldPath) String() string {
	var b strings.Builder
	for _, step := range p {
		if key, ok := step.(string); ok && plainKey.MatchString(key) {
			b.WriteString("." + key)
		} else {
			b.WriteString("[" + show(step) + "]")
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

func (p fieldPath) in(v cue.Value) cue.Value {
	for _, step := range p {
		switch step := step.(type) {
		case string:
			v = v.LookupPath(cue.MakePath(cue.Str(step)))
		case int:
			v = v.LookupPath(cue.MakePath(cue.Index(step)))
		}
	}
	return v
}

// fault is one thing wrong with a document.
type fault struct {
	path    fieldPath
	message string
}

func (f fault) String() string {
	if len(f.path) == 0 {
		return f.message
	}
	return f.path.String() + ": " + f.message
}

// report makes one error of faults, whose paths start at root.
func report(root fieldPath, faults []fault) error {
	lines := make([]string, len(faults))
	for i, f := range faults {
		lines[i] = fault{root.with(f.path...), f.message}.String()
	}
	return joinLines(lines, "; ")
}

// joinLines sorts, so that the same faults always give the same text.
func joinLines(lines []string, separator string) error {
	if len(lines) == 0 {
		return nil
	}
	slices.Sort(lines)
	lines = slices.Compact(lines)
	if extra := len(lines) - maxFaults; extra > 0 {
		lines = append(lines[:maxFaults], fmt.Sprintf("and %d more", extra))
	}
	return errors.New(strings.Join(lines, separator))
}

// show quotes a value for a message, briefly.
func show(v any) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case string:
		return strconv.Quote(shorten(v, 80))
	case json.Number:
		return shorten(string(v), 80)
	case []any:
		return "a list"
	case map[string]any:
		return "an object"
	}
	return fmt.Sprint(v)
}

func showAll(values []any) string {
	shown := make([]string, len(values))
	for i, v := range values {
		shown[i] = show(v)
	}
	return strings.Join(shown, ", ")
}

func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}

// cueFault is a fault in CUE's words, with the place that it blames.
type cueFault struct {
	fault
	pos token.Pos
}

// cueFaults keeps one fault for each field. It leaves out the first skip steps
// of each path, and why each branch of a disjunction failed.
func cueFaults(err error, skip int) []cueFault {
	var faults []cueFault
	var disjunctions []fieldPath
	seen := map[string]bool{}
	for _, e := range cueerrors.Errors(err) {
		var path fieldPath
		for _, step := range e.Path()[min(skip, len(e.Path())):] {
			if i, err := strconv.Atoi(step); err == nil {
				path = append(path, i)
			} else if key, err := strconv.Unquote(step); err == nil {
				path = append(path, key)
			} else {
				path = append(path, step)
			}
		}
		if len(path) > 0 && seen[path.String()] || slices.ContainsFunc(disjunctions, func(d fieldPath) bool {
			return len(d) <= len(path) && slices.Equal(d, path[:len(d)])
		}) {
			continue
		}
		seen[path.String()] = true

		format, args := e.Msg()
		message := shorten(strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "), 240)
		switch {
		case strings.Contains(format, "empty disjunction"):
			message = "matches none of the allowed forms"
			disjunctions = append(disjunctions, path)
		case strings.HasPrefix(format, "field not allowed"):
			message = "unknown field"
		case strings.HasPrefix(format, "field is required"):
			message = "required"
		case message == "":
			message = e.Error()
		}
		faults = append(faults, cueFault{fault{path, message}, blame(e)})
	}
	return faults
}

// blame prefers a position in the plugin's own files to one in an import.
func blame(e cueerrors.Error) token.Pos {
	positions := cueerrors.Positions(e)
	for _, pos := range positions {
		if pos.Filename() != "" && !strings.HasPrefix(pos.Filename(), importPrefix) {
			return pos
		}
	}
	if len(positions) > 0 {
		return positions[0]
	}
	return token.NoPos
}

// sourceError words a fault in a plugin's CUE as "file:line: field: message".
func sourceError(err error) error {
	var lines []string
	for _, f := range cueFaults(err, 0) {
		lines = append(lines, where(f.pos)+": "+f.String())
	}
	return joinLines(lines, "\n")
}

func where(pos token.Pos) string {
	if pos.Filename() == "" {
		return mainFile
	}
	return fmt.Sprintf("%s:%d", pos.Filename(), pos.Line())
}
