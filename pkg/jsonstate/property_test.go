package jsonstate_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/statemill/statemill/internal/fixtures/statetest"
	"github.com/statemill/statemill/pkg/jsonstate"
)

func TestAgreesWithCty(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3000) {
		notation, stored := statetest.New(seed).Value()
		typ, err := ctyjson.UnmarshalType(notation)
		if err != nil {
			t.Fatal(err)
		}
		value, err := ctyjson.Unmarshal(stored, typ)
		if err != nil {
			t.Fatal(err)
		}
		wantValue, _ := ctyjson.Marshal(value, typ)
		wantType, _ := ctyjson.MarshalType(typ)
		want := fmt.Sprintf(`{"o":{"sensitive":false,"value":%s,"type":%s}}`, wantValue, wantType)
		document, _ := render(t, fmt.Appendf(nil, `{"version":4,"outputs":{"o":{"value":%s,"type":%s}}}`, stored, notation), nil, jsonstate.Options{})
		if got := string(parse(t, document).Values.Outputs); got != want {
			t.Fatalf("seed %d: %s\n got %s\nwant %s", seed, stored, got, want)
		}
	}
}

var traceable = regexp.MustCompile(`text-\d{6}`)

func traceableStrings(document string) map[string]bool {
	found := map[string]bool{}
	for _, text := range traceable.FindAllString(document, -1) {
		found[text] = true
	}
	return found
}

// generate returns a state of traceable strings, with its own schemas and unrelated ones for the same types.
func generate(tb testing.TB, seed uint64) (g *statetest.Generator, state []byte, own, unrelated jsonstate.Schemas) {
	tb.Helper()
	g = statetest.New(seed)
	g.Traceable = true
	p := g.Provider(20)
	return g, g.State(p), parseSchemas(tb, p.Dump()), parseSchemas(tb, g.Provider(20).Dump())
}

func TestNothingStoredIsLost(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		g, state, own, unrelated := generate(t, seed)
		for name, schemas := range map[string]jsonstate.Schemas{"its own": own, "unrelated": unrelated, "no": nil} {
			document, _ := render(t, state, schemas, jsonstate.Options{})
			if found := traceableStrings(document); len(found) != len(g.Stored) || len(found) == 0 || !json.Valid([]byte(document)) {
				t.Fatalf("seed %d, with %s schemas: %d of %d strings are in %s", seed, name, len(found), len(g.Stored), document)
			}
		}
	}
}

func TestNoSecretSurvivesRedaction(t *testing.T) {
	t.Parallel()
	secrets, kept := 0, 0
	for seed := range uint64(100) {
		g, state, own, unrelated := generate(t, seed)
		document, _ := render(t, state, own, jsonstate.Options{Redact: true})
		found := traceableStrings(document)
		for _, secret := range g.Secrets {
			if found[secret] {
				t.Fatalf("seed %d: %s is in %s", seed, secret, document)
			}
		}
		secrets, kept = secrets+len(g.Secrets), kept+len(found)
		for _, schemas := range []jsonstate.Schemas{own, unrelated, nil} {
			checkMarksAreHonoured(t, state, schemas)
		}
	}
	if secrets < 1000 || kept < secrets {
		t.Errorf("there were %d secrets, and redaction kept %d other strings", secrets, kept)
	}
}

type module struct {
	Resources []struct {
		Values any
		Marks  any `json:"sensitive_values"`
	}
	Children []module `json:"child_modules"`
}

// checkMarksAreHonoured walks the plain and the redacted document side by side.
func checkMarksAreHonoured(t *testing.T, state []byte, schemas jsonstate.Schemas) {
	t.Helper()
	var texts [2]string
	var documents [2]struct {
		Values struct {
			Root module `json:"root_module"`
		}
	}
	for i := range documents {
		texts[i], _ = render(t, state, schemas, jsonstate.Options{Redact: i == 1})
		if err := json.Unmarshal([]byte(texts[i]), &documents[i]); err != nil {
			t.Fatal(err)
		}
	}
	c := comparison{t: t, survivors: traceableStrings(texts[1])}
	c.modules(documents[0].Values.Root, documents[1].Values.Root)
}

type comparison struct {
	t         *testing.T
	survivors map[string]bool
}

func (c comparison) modules(plain, redacted module) {
	for i, r := range plain.Resources {
		c.values(r.Values, r.Marks, redacted.Resources[i].Values, redacted.Resources[i].Marks)
	}
	for i := range plain.Children {
		c.modules(plain.Children[i], redacted.Children[i])
	}
}

func child(v, key any) any {
	switch v := v.(type) {
	case map[string]any:
		return v[key.(string)]
	case []any:
		return v[key.(int)]
	default:
		return nil
	}
}

func (c comparison) values(plain, plainMark, redacted, redactedMark any) {
	if plainMark == true || redactedMark == true {
		text, isText := plain.(string)
		if redacted != nil || redactedMark != true || plainMark == true && isText && len(text) == len("text-000000") && c.survivors[text] {
			c.t.Fatalf("%v, marked %v, became %v, marked %v", plain, plainMark, redacted, redactedMark)
		}
		return
	}
	switch plain := plain.(type) {
	case map[string]any:
		for key, v := range plain {
			c.values(v, child(plainMark, key), child(redacted, key), child(redactedMark, key))
		}
	case []any:
		for i, v := range plain {
			c.values(v, child(plainMark, i), child(redacted, i), child(redactedMark, i))
		}
	default:
		if plain != redacted {
			c.t.Fatalf("%v became %v with no mark", plain, redacted)
		}
	}
}
