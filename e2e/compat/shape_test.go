//go:build e2e

package compat_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

// shape is a set of statements about an output that a program may rely on, such as
// `.items[].serial is a number`. It leaves out what differs between runs, such as IDs and times.
type shape map[string]bool

// enumFields are the fields whose values a program may compare with a constant.
var enumFields = []string{"action", "code", "fidelity", "kind", "outcome", "queue", "reason", "role", "stage", "status", "stream"}

// addJSON describes a JSON document, or one on each line.
func (s shape) addJSON(t *testing.T, text string) {
	t.Helper()
	for _, value := range decodeLines[any](t, text) {
		s.addValue("", value)
	}
}

func (s shape) addValue(path string, value any) {
	var kind string
	switch value := value.(type) {
	case map[string]any:
		kind = "an object"
		for name, field := range value {
			s.addValue(path+"."+name, field)
		}
	case []any:
		kind = "an array"
		for _, element := range value {
			s.addValue(path+"[]", element)
		}
	case string:
		kind = "a string"
		// A reason with a space in it is a sentence for people.
		if field := path[strings.LastIndex(path, ".")+1:]; slices.Contains(enumFields, field) && !strings.Contains(value, " ") {
			s[fmt.Sprintf("%s is %q", path, value)] = true
		}
	case float64:
		kind = "a number"
	case bool:
		kind = "a boolean"
	default:
		kind = "null"
	}
	s[path+" is "+kind] = true
}

var (
	metricLine  = regexp.MustCompile(`(?m)^(statemill_\w+)(\{.*\})? `)
	metricLabel = regexp.MustCompile(`(\w+)="`)
)

// addMetrics describes the names and label names of statemill's own metrics.
func (s shape) addMetrics(text string) {
	for _, metric := range metricLine.FindAllStringSubmatch(text, -1) {
		s[metric[1]+" exists"] = true
		for _, label := range metricLabel.FindAllStringSubmatch(metric[2], -1) {
			s[metric[1]+" has the label "+label[1]] = true
		}
	}
}

// missingFrom lists the statements that other lacks.
func (s shape) missingFrom(other shape) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(statement string) bool { return other[statement] })
}

// decode reads one JSON document.
func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.300q", err, text)
	}
	return value
}

// decodeLines reads a series of JSON documents.
func decodeLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var value T
		stack.Must(t, decoder.Decode(&value))
		values = append(values, value)
	}
	return values
}
