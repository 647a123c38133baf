package platform

import (
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/statemill/statemill/internal/helpers/iowatch"
)

// lenientJSON accepts whatever Terraform's own decoder does.
var lenientJSON = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Outputs returns the outputs to send with a version, from its JSON state or, if that is nil, from its
// raw state. Outputs carry their own types, so they are right at any fidelity.
func Outputs(raw Content, document *Content) (outputs []byte, err error) {
	if document != nil {
		err = document.Read(func(r io.Reader) error {
			outputs, err = outputsOfJSON(r)
			return err
		})
		return outputs, err
	}
	err = raw.Read(func(r io.Reader) error {
		source := iowatch.ErrorRecorder{Reader: r}
		outputs = outputsOfRaw(&source)
		return source.Err
	})
	return outputs, err
}

// outputsOfJSON returns a JSON state's values.outputs. They come before the resources, so only the
// start of the document is read.
func outputsOfJSON(document io.Reader) ([]byte, error) {
	decoder := jsontext.NewDecoder(document, lenientJSON)
	for _, name := range []string{"values", "outputs"} {
		if found, err := seekMember(decoder, name, "root_module"); err != nil || !found {
			return []byte("{}"), err
		}
	}
	return decoder.ReadValue()
}

// outputsOfRaw returns the same from a raw state that has no JSON, since outputs carry their own
// types. It returns nil if the state has none in the form that format 4 gives them.
func outputsOfRaw(state io.Reader) []byte {
	var outputs map[string]struct {
		Sensitive bool           `json:"sensitive"`
		Value     jsontext.Value `json:"value"`
		Type      jsontext.Value `json:"type"`
	}
	decoder := jsontext.NewDecoder(state, lenientJSON)
	if found, _ := seekMember(decoder, "outputs"); !found || json.UnmarshalDecode(decoder, &outputs) != nil {
		return nil
	}
	encoded, err := json.Marshal(outputs, lenientJSON, json.Deterministic(true))
	if err != nil {
		return nil
	}
	return encoded
}

// seekMember moves into the next object, up to the value of the named member. It gives up at any of stops.
func seekMember(decoder *jsontext.Decoder, name string, stops ...string) (bool, error) {
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return false, err
	}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() == '}' || slices.Contains(stops, token.String()) {
			return false, err
		}
		if token.String() == name {
			return true, nil
		}
		if err := decoder.SkipValue(); err != nil {
			return false, err
		}
	}
}
