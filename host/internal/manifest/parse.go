package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// Limits on one file.
const (
	maxFileSize = 64 << 20
	maxDepth    = 200
	// maxAliased bounds what aliases add: each value counts as its text plus
	// valueCost bytes.
	maxAliased = 32 << 20
	valueCost  = 64
)

// parse returns the documents of a file that are not empty.
func parse(file string, data []byte) ([]*value, error) {
	if len(data) > maxFileSize {
		return nil, tooLarge(file, maxFileSize)
	}
	text, err := Text(file, data)
	if err != nil {
		return nil, err
	}
	nodes, err := parseNodes(file, text)
	if err != nil {
		return nil, err
	}
	r := resolver{file: file}
	var values []*value
	for _, node := range nodes {
		v, err := r.resolve(node, 0)
		if err != nil {
			return nil, err
		}
		if !v.isNull() {
			values = append(values, v)
		}
	}
	return values, nil
}

func parseNodes(file string, text []byte) ([]*yaml.Node, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parseYAML(file, text)
	}
	nodes, jsonErr := parseJSON(file, text)
	if jsonErr == nil {
		return nodes, nil
	}
	// YAML may start with a brace too.
	if nodes, err := parseYAML(file, text); err == nil {
		return nodes, nil
	}
	return nil, jsonErr
}

func parseYAML(file string, text []byte) ([]*yaml.Node, error) {
	var nodes []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, yamlError(file, text, err)
		}
		nodes = append(nodes, doc.Content...)
	}
}

var (
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	linePrefix    = regexp.MustCompile(`^line (\d+): (.*)`)
)

func yamlError(file string, text []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	// The anchor's name stays out: it may be a password that starts with a star.
	if m := unknownAnchor.FindStringSubmatch(message); m != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+m[1]))
		return errorAt(file, 1+bytes.Count(before, []byte("\n")), "an alias has no anchor: if the value is text that starts with *, put it in quotes")
	}
	if strings.Contains(message, "cannot start any token") {
		message += " (indent with spaces, not tabs, and quote text that starts with @, % or `)"
	}
	if m := linePrefix.FindStringSubmatch(message); m != nil {
		return fmt.Errorf("%s:%s: invalid YAML: %s", file, m[1], m[2])
	}
	return fmt.Errorf("%s: invalid YAML: %s", file, message)
}

// jsonParser reads JSON into YAML's nodes, so that one resolver checks both.
// YAML's own parser takes neither concatenated JSON nor all of its escapes.
type jsonParser struct {
	decoder *jsontext.Decoder
	text    []byte
	offset  int64 // up to which lines are counted
	line    int
}

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)

func parseJSON(file string, text []byte) ([]*yaml.Node, error) {
	p := jsonParser{decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)), text: text, line: 1}
	var nodes []*yaml.Node
	for {
		node, err := p.node(0)
		var syntax *jsontext.SyntacticError
		switch {
		case err == nil:
			nodes = append(nodes, node)
		case errors.Is(err, io.EOF):
			return nodes, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, errorAt(file, p.line, "invalid JSON: the file ends too early")
		case errors.As(err, &syntax):
			// The library's message would quote the text.
			column := syntax.ByteOffset - int64(bytes.LastIndexByte(text[:syntax.ByteOffset], '\n'))
			return nil, errorAt(file, p.lineAt(syntax.ByteOffset), "invalid JSON at column %d", column)
		default:
			return nil, errorAt(file, p.line, "%v", err)
		}
	}
}

func (p *jsonParser) lineAt(offset int64) int {
	if offset > p.offset {
		p.line += bytes.Count(p.text[p.offset:offset], []byte("\n"))
		p.offset = offset
	}
	return p.line
}

func (p *jsonParser) node(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := p.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.lineAt(p.decoder.InputOffset()), Value: token.String()}
	switch token.Kind() {
	case '"':
		node.Style = yaml.DoubleQuotedStyle
	case '{':
		node.Kind = yaml.MappingNode
	case '[':
		node.Kind = yaml.SequenceNode
	}
	if node.Kind == yaml.ScalarNode {
		return node, nil
	}
	for next := p.decoder.PeekKind(); next != '}' && next != ']'; next = p.decoder.PeekKind() {
		child, err := p.node(depth + 1)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = p.decoder.ReadToken()
	return node, err
}
