package diff_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/query/diff"
)

func TestASecretFieldDoesNotHideTheRestOfADocument(t *testing.T) {
	t.Parallel()
	// In a wanted text, ? is a masked field. A change that shows nothing is "hidden".
	task := func(image, password string) string {
		return `[{"image":"` + image + `","env":[{"name":"DB_PASSWORD","value":"` + password + `"}]}]`
	}
	shown := func(image string) string { return strings.Replace(task(image, "x"), `"x"`, "?", 1) }
	for name, c := range map[string]struct{ marked, before, after, want string }{
		"another field":         {"", task("a:1", "FAKE-one"), task("a:2", "FAKE-one"), shown("a:1") + " > " + shown("a:2")},
		"the password":          {"", task("a:1", "FAKE-one"), task("a:1", "FAKE-one-longer"), "hidden"},
		"both":                  {"", task("a:1", "abc"), task("a:2", "abcd"), shown("a:1") + " > " + shown("a:2") + "; hidden"},
		"the first password":    {"", `{"a":1}`, `{"a":2,"password":123}`, `{"a":1} > {"a":2,"password":?}`},
		"formatting":            {"", `{"a":1,"pwd":"x"}`, `{ "pwd": "x", "a": 1 }`, `{"a":1,"pwd":?} > {"pwd":?,"a":1} (formatting)`},
		"a part of a field":     {"", `{"a":1,"u":"db://u:FAKE-one@a"}`, `{"a":1,"u":"db://u:FAKE-one@b"}`, "hidden"},
		"a list":                {"", `{"a":1,"token":["FAKE-one","b"]}`, `{"a":2,"token":["FAKE-one","b"]}`, `{"a":1,"token":?} > {"a":2,"token":?}`},
		"a copy, and in a key":  {"FAKE-one", `[1,"RkFLRS1vbmU=",{"FAKE-one":1}]`, `[2,"RkFLRS1vbmU=",{"FAKE-one":1}]`, `[1,?,?] > [2,?,?]`},
		"a name that is a copy": {"PASSWORD", task("a:1", "abc"), task("a:2", "abc"), `[{"image":"a:1","env":[?]}] > [{"image":"a:2","env":[?]}]`},
		"a marked document":     {`{"pin":7,"password":"FAKE-one"}`, `[1,{"pin":7,"password":"FAKE-one"}]`, `[2,{"pin":7,"password":"FAKE-one"}]`, "hidden"},
		"an argument":           {"", `["a:1","--token","abc"]`, `["a:2","--token","abc"]`, `["a:1","--token",?] > ["a:2","--token",?]`},
		"a flag that is a copy": {"password", `["a:1","--password","abc"]`, `["a:2","--password","abc"]`, `["a:1",?,?] > ["a:2",?,?]`},
		"a header":              {"", `[1,{"Authorization":"Bearer FAKE1one"}]`, `[2,{"Authorization":"Bearer FAKE1one"}]`, `[1,{"Authorization":?}] > [2,{"Authorization":?}]`},
		"a Kubernetes Secret":   {"", `[1,{"kind":"Secret","data":{"a":"YQ==","pwd":"Yg=="}}]`, `[2,{"kind":"Secret","data":{"a":"YQ==","pwd":"Yg=="}}]`, `[1,?] > [2,?]`},
		"once no document":      {"", "abc", `{"password":"abc"}`, "hidden"},
		"a repeated key":        {"", `{"a":1,"pwd":"x","pwd":"y"}`, `{"a":2,"pwd":"x","pwd":"y"}`, "hidden"},
	} {
		side := func(document string) diff.Side {
			return diff.All(prepare(t, olderAttributes, stateOf("",
				resource("any_server", "a", `{"attributes":{"tags":{"d":`+strconv.Quote(document)+`}}}`),
				resource("any_server", "b", `{"attributes":{"password":`+strconv.Quote(c.marked)+`}}`))))
		}
		var got []string
		for _, a := range changes(t, side(c.before), side(c.after))[0].Attributes {
			var old, now string
			_, _ = json.Unmarshal(a.Old, &old), json.Unmarshal(a.New, &now)
			text := strings.ReplaceAll(old+" > "+now, `"(sensitive value)"`, "?")
			if a.Sensitive {
				text = "hidden" + old + now
			} else if a.FormattingOnly {
				text += " (formatting)"
			}
			got = append(got, text)
		}
		if got := strings.Join(got, "; "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestADocumentAloneIsMaskedUnlessItIsMarked(t *testing.T) {
	t.Parallel()
	const attributes = `"zones":["{\"a\":1,\"password\":\"x\"}"]`
	for state, want := range map[string]string{
		server(attributes): `+any_server.a: +zones[0]="{\"a\":1,\"password\":\"(sensitive value)\"}"`,
		server(attributes, marked("zones", "0", "number")): `+any_server.a: +zones[0]=?`,
	} {
		if got := outline(changes(t, diff.Side{}, diff.All(prepare(t, olderAttributes, state)))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
