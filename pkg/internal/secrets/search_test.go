package secrets

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
)

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func repeatedly(times int, encode func(string) string, text string) string {
	for range times {
		text = encode(text)
	}
	return text
}

func TestEncodedCopies(t *testing.T) {
	t.Parallel()
	const secret, foreign = `s3cr/t "é" <😀>`, "秘密の合言葉です長い"
	s := Searcher{Known: []*Set{setOf(secret, foreign, "two words")}}
	wrapped := b64(strings.Repeat("x", 50) + secret)
	for text, want := range map[string]Rule{
		"a " + secret:                                               Copy,
		"q=two+words":                                               Copy,
		`s3cr\/t \"\u00E9\" \u003c\ud83d\uDE00>`:                    EncodedCopy,
		`\u00733cr/t \u0022e\u0301" <😀>`:                            EncodedCopy,
		url.QueryEscape(secret):                                     EncodedCopy,
		strings.ToLower(url.PathEscape(secret)):                     EncodedCopy,
		b64(secret):                                                 EncodedCopy,
		"key" + b64("a"+secret):                                     EncodedCopy,
		"Basic " + b64("ab"+secret+"\xff"):                          EncodedCopy,
		b64("ab" + foreign):                                         EncodedCopy,
		base64.RawURLEncoding.EncodeToString([]byte(secret)):        EncodedCopy,
		wrapped[:76] + "\r\n  " + wrapped[76:]:                      EncodedCopy,
		b64(gzipped("#cloud-config\n" + secret)):                    EncodedCopy,
		b64("x" + gzipped(b64(url.QueryEscape(secret)))):            EncodedCopy,
		repeatedly(maxLayers, b64, secret):                          EncodedCopy,
		repeatedly(maxLayers, b64, "nothing secret"):                None,
		b64(gzipped(strings.Repeat("nothing secret. ", 1000))):      None,
		repeatedly(maxLayers+1, b64, "nothing secret"):              Limit,
		b64(gzipped(strings.Repeat("nothing secret. ", 1_000_000))): Limit,
	} {
		if got := s.Check([]byte(text)); got != want {
			t.Errorf("%.80s: got %q, want %q", text, got, want)
		}
	}
}

func TestWhatAnyoneWouldRecognise(t *testing.T) {
	t.Parallel()
	for want, texts := range map[Rule][]string{
		PrivateKey: {
			"-----BEGIN PRIVATE KEY-----\nAAAA", "x -----BEGIN OPENSSH PRIVATE KEY----- AAAA", b64("-----BEGIN EC PRIVATE KEY-----\nAAAA"),
			"-----BEGIN CERTIFICATE-----\nAAAA\n-----BEGIN RSA PRIVATE KEY-----",
		},
		URLPassword: {"postgres://app:pw@db/x", "see redis://:p@ss@cache:6379", `{"u":"https:\/\/u:1234@host"}`},
		SecretName: {
			`{"DB_PASSWORD":"x"}`, `{"a":{"clientSecret": "x"}}`, `[{"name":"API_TOKEN","value":"x"}]`, `[{"value":"x","name":"API_TOKEN"}]`,
			`"{\"password\":\"x\"}"`, "export PGPASSWORD=x\n", "db:\n  password: x\n", "- name: DB_PASS\n  value: x\n", "Server=db;Pwd=x;",
			`{"password":1234}`, b64(gzipped("DB_PASSWORD=x y z")),
		},
		None: {
			"-----BEGIN CERTIFICATE-----\nAAAA", "-----BEGIN PUBLIC KEY-----\nAAAA",
			"https://host:8443/a@b", "ssh://git@host:22/x", "postgres://app:${PASSWORD}@db", "arn:aws:secretsmanager:eu-west-1:1:secret:db-Ab",
			`{"secret_arn":"x","token_ttl":"60","password_length":"16","bypass":"x"}`, `{"password":""}`, `{"require_password":true}`,
			`[{"name":"DB_PASSWORD","valueFrom":"x"},{"name":"PORT","value":"80"}]`, `{"DB_PASSWORD":"arn:aws:ssm:eu-west-1:1:parameter/db"}`,
			"PASSWORD=$(cat /run/pw)", "Reset your password: ask the desk", "existingSecret: db-login",
		},
	} {
		for _, text := range texts {
			if got := new(Searcher).Check([]byte(text)); got != want {
				t.Errorf("%s: got %q, want %q", text, got, want)
			}
		}
	}
}

func TestTheManualListsEveryNameAndRule(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/reference/redaction.md")
	if err != nil {
		t.Fatal(err)
	}
	words := slices.Concat(secretEndings, secretWords, secretKeyKinds, referenceParts)
	for rule := None + 1; rule <= Limit; rule++ {
		words = append(words, rule.String())
	}
	for _, word := range words {
		if !bytes.Contains(manual, []byte("`"+word+"`")) {
			t.Errorf("docs/reference/redaction.md lacks `%s`", word)
		}
	}
}
