package jsonstate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/jsonstate"
)

func TestValuesThatAreSecretsByTheirPlace(t *testing.T) {
	t.Parallel()
	keyID := "AKIA" + strings.Repeat("FAKE", 4)
	manifest := func(kind string) string {
		return server(`{"extra":{"value":{"kind":"` + kind + `","data":{"licence":"RkFLRS12YWx1ZS0x"},"stringData":{"region":"eu-west-2"}},
			"type":["object",{"kind":"string","data":["map","string"],"stringData":["object",{"region":"string"}]}]}}`)
	}
	for name, c := range map[string]struct{ resources, want []string }{
		"a list of arguments": {
			[]string{server(`{"zones":["redis-server","--requirepass","FAKE-value-1","--port","6379","--token","--verbose","curl","-u","a:b"]}`), note("has FAKE-value-1")},
			[]string{"any_note.a text copy", "any_server.a zones[2] argument", "any_server.a zones[9] argument"},
		},
		"a header as a key": {
			[]string{server(`{"tags":{"Authorization":"Token made-up","authorization":"AWS_IAM","Accept":"text/plain"}}`)},
			[]string{"any_server.a tags.Authorization authorization"},
		},
		"a header as a pair": {
			[]string{server(`{"extra":{"value":[{"header_name":"Authorization","header_value":"made-up-1"},{"header_name":"Host","header_value":"example-1"}],
				"type":["list",["object",{"header_name":"string","header_value":"string"}]]}}`)},
			[]string{"any_server.a extra[0].header_value authorization"},
		},
		"a Secret": {
			[]string{manifest("Secret"), resource("any_note", `{"attributes":{"id":"arn:aws:ec2:eu-west-2:1:vpc","text":"has FAKE-value-1"}}`)},
			[]string{"any_note.a text copy", "any_server.a extra.data.licence kubernetes_secret", "any_server.a extra.stringData.region kubernetes_secret"},
		},
		"a Secret with the ID of an object": {
			[]string{server(`{"id":"Assets-1A2B"}`), note("kind: Secret\nstringData:\n  bucket: Assets-1A2B\n")},
			[]string{"any_note.a text kubernetes_secret"},
		},
		"a ConfigMap":                  {[]string{manifest("ConfigMap")}, nil},
		"the ID of a key of the state": {[]string{server(`{"id":"` + keyID + `"}`), note("uses " + keyID)}, nil},
		"the ID of another key":        {[]string{note("uses " + keyID)}, []string{"any_note.a text key_id"}},
	} {
		if got := hidden(t, stateOf(c.resources...), testSchemas(t), jsonstate.Options{}); !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
	}
}
