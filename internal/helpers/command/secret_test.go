package command

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

type settings struct {
	Token      string `env:"OUR_TOKEN,THEIR_TOKEN"`
	HookSecret string
	Lock       string
}

func parse(t *testing.T, args ...string) (s settings, err error) {
	t.Helper()
	_, err = kong.Must(&s, kong.DefaultEnvars("TEST"), kong.Resolvers(kong.ResolverFunc(secretFiles))).Parse(args)
	return s, err
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSecretsAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{"hush", "hush\n", " hush\r\n\r\n", "\xef\xbb\xbfhush\r\n", "\xff\xfeh\x00u\x00s\x00h\x00\r\x00\n\x00"} {
		for _, variable := range []string{"THEIR_TOKEN_FILE", "TEST_HOOK_SECRET_FILE", "TEST_LOCK_FILE"} {
			t.Setenv(variable, file(t, text))
		}
		if got, err := parse(t); err != nil || got != (settings{Token: "hush", HookSecret: "hush"}) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func TestSecretPrecedence(t *testing.T) {
	t.Setenv("THEIR_TOKEN_FILE", file(t, "third"))
	t.Setenv("OUR_TOKEN", "second")
	if got, err := parse(t); err != nil || got.Token != "second" {
		t.Errorf("got %q, %v", got.Token, err)
	}
	if got, err := parse(t, "--token=first"); err != nil || got.Token != "first" {
		t.Errorf("got %q, %v", got.Token, err)
	}
	t.Setenv("OUR_TOKEN_FILE", file(t, "other"))
	if _, err := parse(t); err == nil || !strings.Contains(err.Error(), "both OUR_TOKEN and OUR_TOKEN_FILE") {
		t.Errorf("got %v", err)
	}
}

func TestBadSecretFiles(t *testing.T) {
	for _, path := range []string{file(t, "\n"), file(t, "hush\nhush"), file(t, strings.Repeat("hush", maxSecretSize)), t.TempDir(), "hush"} {
		t.Setenv("OUR_TOKEN_FILE", path)
		if _, err := parse(t); err == nil || !strings.Contains(err.Error(), "OUR_TOKEN_FILE") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s gives %v", path, err)
		}
	}
}
