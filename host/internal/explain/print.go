package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"
)

// JSON returns the explanation for a program.
func (e Explanation) JSON() string {
	text, _ := json.MarshalIndent(e, "", "  ") // strings and numbers encode
	return string(text) + "\n"
}

// Tree returns the explanation for a terminal.
func (e Explanation) Tree() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = oneLine(cells[i])
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	var draw func(n *Node, branch, indent string)
	draw = func(n *Node, branch, indent string) {
		row(branch+n.ref.String(), string(n.State), strings.Join(n.notes(), "; "))
		for i, child := range n.Objects {
			if i < len(n.Objects)-1 {
				draw(child, indent+"├─ ", indent+"│  ")
			} else {
				draw(child, indent+"└─ ", indent+"   ")
			}
		}
	}
	draw(e.Node, "", "")
	row()
	field := func(name, value string) {
		if value != "" {
			row(name+":", value)
		}
	}
	field("Owner", e.Owner)
	for _, p := range e.Plugins {
		field("Plugin", p.Name+" "+p.Digest)
	}
	if b := e.Blocker; b != nil {
		field("Blocked", b.Reason+": "+b.Message)
		if b.Parent != e.ref.String() {
			field("At", b.Parent)
		}
		field("Object", b.Object)
		field("Rule", b.Rule)
		field("Permission", b.Permission)
		field("Remedy", b.Remedy)
	}
	_ = table.Flush() // a Builder does not fail
	var trimmed strings.Builder
	for line := range strings.Lines(strings.TrimSpace(text.String())) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

func (n *Node) notes() (notes []string) {
	if n.Message != "" {
		notes = append(notes, n.Message)
	}
	if n.Shared {
		notes = append(notes, "shared")
	}
	if n.Retained {
		notes = append(notes, "retained")
	}
	return notes
}

// Mermaid returns the explanation as a flowchart.
func (e Explanation) Mermaid() string {
	var text strings.Builder
	text.WriteString("flowchart LR\n")
	ids := map[*Node]int{}
	var draw func(n *Node)
	draw = func(n *Node) {
		ids[n] = len(ids)
		lines, class := []string{n.ref.String(), string(n.State)}, "unready"
		for _, p := range n.Plugins {
			lines = append(lines, fmt.Sprintf("plugin %s %.19s", p.Name, p.Digest))
		}
		if n.State == Ready {
			class = "ready"
		}
		fmt.Fprintf(&text, "  n%d[%s]:::%s\n", ids[n], label(lines...), class)
		for _, child := range n.Objects {
			draw(child)
			fmt.Fprintf(&text, "  n%d --> n%d\n", ids[n], ids[child])
		}
	}
	draw(e.Node)
	if b := e.Blocker; b != nil {
		fmt.Fprintf(&text, "  n%d -.- blocker{{%s}}:::unready\n", ids[cmp.Or(b.node, e.Node)], label(b.Reason+": "+b.Message, b.Remedy))
	}
	text.WriteString("  classDef ready stroke:#2da44e\n  classDef unready stroke:#cf222e,stroke-width:2px\n")
	return text.String()
}

var entities = strings.NewReplacer("#", "#35;", `"`, "#34;", "<", "#60;", ">", "#62;", "&", "#38;", "`", "#96;", "%", "#37;", "$", "#36;")

// label quotes lines, so that none of their text is Mermaid or HTML.
func label(lines ...string) string {
	for i := range lines {
		lines[i] = entities.Replace(oneLine(strings.TrimSpace(lines[i])))
	}
	return `"` + strings.Join(lines, "<br>") + `"`
}

// oneLine keeps what others wrote from steering a terminal, or passing for another line.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
