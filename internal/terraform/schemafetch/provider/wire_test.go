package provider

import (
	"errors"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// nest wraps content in length-delimited fields with these numbers, the innermost first.
func nest(content []byte, numbers ...protowire.Number) []byte {
	for _, number := range numbers {
		content = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
	}
	return content
}

func TestAMalformedAnswerIsRefused(t *testing.T) {
	t.Parallel()
	withBlock := func(block []byte) []byte { return nest(block, 2, 2, 2) }
	nestedBlocks := func(depth int) (block []byte) {
		for range depth {
			block = nest(block, 2, 3)
		}
		return block
	}
	valid := withBlock(nestedBlocks(20))
	for name, c := range map[string]struct {
		answer answer
		want   error
	}{
		"valid":                {answer{schemas: valid}, nil},
		"truncated":            {answer{schemas: valid[:len(valid)-1]}, errMalformed},
		"truncated identities": {answer{schemas: valid, identities: valid[:1]}, errMalformed},
		"nested too deep":      {answer{schemas: withBlock(nestedBlocks(maxDepth))}, errMalformed},
		"type is not JSON":     {answer{schemas: withBlock(nest([]byte("{"), 2, 2))}, errMalformed},
	} {
		if _, err := c.answer.dump("acme/thing"); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
