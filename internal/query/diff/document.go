package diff

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/statemill/statemill/internal/query/compact"
)

// maxFormatCost bounds a document's length times its depth, which is what sorting or indenting it can cost.
const maxFormatCost = 1 << 25

// sortedJSON returns the JSON object or array in a text with its keys in order, and its strings in one
// spelling. Numbers stay as they are written. It returns nil for other text, and for an object that repeats a key.
func sortedJSON(text string, layout ...jsontext.Options) []byte {
	if strings.IndexAny(strings.TrimLeft(text, " \t\r\n"), "{[") != 0 {
		return nil
	}
	for tokens := jsontext.NewDecoder(strings.NewReader(text)); ; {
		if _, err := tokens.ReadToken(); err != nil || len(text)*tokens.StackDepth() > maxFormatCost {
			return nil
		}
		if tokens.StackDepth() == 0 {
			break
		}
	}
	document := jsontext.Value(text)
	if document.Format(append(layout, jsontext.ReorderRawObjects(true))...) != nil {
		return nil
	}
	return document
}

// sameDocument reports whether two values are strings with JSON that differs only in its formatting.
func sameDocument(before, after compact.Value) bool {
	old, _ := before.Text()
	sorted := sortedJSON(old)
	if sorted == nil {
		return false
	}
	now, _ := after.Text()
	return bytes.Equal(sorted, sortedJSON(now))
}
