package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"sort"
	"unicode/utf16"
	"unicode/utf8"
)

// object is a JSON object. A struct would not do: encoding/json matches its fields in any letter case.
type object map[string]any

// text is a field's string, or "" if it has none.
func (o object) text(name string) string {
	s, _ := o[name].(string)
	return s
}

// count is a field's whole number, or -1 if it has none.
func (o object) count(name string) int64 {
	n, ok := o[name].(float64)
	if !ok || n < 0 || n > 1<<53 || n != math.Trunc(n) {
		return -1
	}
	return int64(n)
}

func parse(data []byte) (object, error) {
	if !utf8.Valid(data) || !json.Valid(data) {
		return nil, errors.New("not JSON")
	}
	value, err := parseValue(json.NewDecoder(bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	if o, ok := value.(object); ok {
		return o, nil
	}
	return nil, errors.New("not a JSON object")
}

// parseValue goes token by token, since json.Unmarshal would silently keep the last of a repeated key.
func parseValue(decoder *json.Decoder) (any, error) {
	token, err := decoder.Token()
	switch token {
	case json.Delim('['):
		list := []any{}
		for decoder.More() {
			item, err := parseValue(decoder)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		_, err = decoder.Token()
		return list, err
	case json.Delim('{'):
		o := object{}
		for decoder.More() {
			token, err := decoder.Token()
			if err != nil {
				return nil, err
			}
			name := token.(string)
			if _, twice := o[name]; twice {
				return nil, fmt.Errorf("the key %q occurs twice", name)
			}
			if o[name], err = parseValue(decoder); err != nil {
				return nil, err
			}
		}
		_, err = decoder.Token()
		return o, err
	}
	return token, err
}

// canonical is the form of RFC 8785.
func canonical(value any) []byte {
	var out bytes.Buffer
	var parts [][]byte
	switch v := value.(type) {
	case object:
		var names []string
		for name := range v {
			names = append(names, name)
		}
		sort.Slice(names, func(a, b int) bool { return bytes.Compare(units(names[a]), units(names[b])) < 0 })
		for _, name := range names {
			parts = append(parts, append(append(canonical(name), ':'), canonical(v[name])...))
		}
		fmt.Fprintf(&out, "{%s}", bytes.Join(parts, []byte(",")))
	case []any:
		for _, item := range v {
			parts = append(parts, canonical(item))
		}
		fmt.Fprintf(&out, "[%s]", bytes.Join(parts, []byte(",")))
	case string:
		quote(&out, v)
	default:
		if v == 0.0 {
			v = 0.0 // Minus zero loses its sign. In all else, Go writes numbers as ECMAScript does.
		}
		plain, _ := json.Marshal(v)
		return plain
	}
	return out.Bytes()
}

// units is UTF-16, big end first, in whose order the RFC sorts keys.
func units(s string) (out []byte) {
	for _, unit := range utf16.Encode([]rune(s)) {
		out = append(out, byte(unit>>8), byte(unit))
	}
	return out
}

var escapes = map[rune]string{'"': `\"`, '\\': `\\`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

// quote escapes less than json.Marshal, which also takes U+2028 and the characters of HTML.
func quote(out io.Writer, s string) {
	fmt.Fprint(out, `"`)
	for _, r := range s {
		if escape, ok := escapes[r]; ok {
			fmt.Fprint(out, escape)
		} else if r < 0x20 {
			fmt.Fprintf(out, `\u%04x`, r)
		} else {
			fmt.Fprintf(out, "%c", r)
		}
	}
	fmt.Fprint(out, `"`)
}
