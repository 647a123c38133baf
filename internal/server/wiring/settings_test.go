package wiring

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"

	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	key, err := age.GenerateX25519Identity()
	ledgertest.Must(t, err)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(key.String() + "\r\n")
	ledgertest.Must(t, err)
	path := filepath.Join(t.TempDir(), "key")
	for _, text := range []string{key.String(), "\ufeff" + key.String() + "\r\n", "# created: today\n" + key.String() + "\n\n", wide} {
		ledgertest.Must(t, os.WriteFile(path, []byte(text), 0o600))
		if ring, err := (Keys{[]string{path}}).Ring(); err != nil || ring.First() != key.Recipient().String() {
			t.Errorf("%.12q: %v", text, err)
		}
	}
	if _, err := (Keys{[]string{key.String()}}).Ring(); err == nil || strings.Contains(err.Error(), key.String()) {
		t.Errorf("with the key in place of its path: %v", err)
	}
}

func TestSignInSettingsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for cause, change := range map[string]func(*SignIn){
		"go together":         func(s *SignIn) { s.SignInGroup = nil },
		"want an https URL":   func(s *SignIn) { s.SignInIssuer = "http://id.test" },
		"is not GROUP=GLOB":   func(s *SignIn) { s.SignInGroup = []string{"platform"} },
		"would match nothing": func(s *SignIn) { s.SignInGroup = []string{"a=acme/a,acme"} },
		"at least 1s":         func(s *SignIn) { s.SessionLength = 0 },
	} {
		settings := SignIn{SignInIssuer: "https://id.test", SignInClientID: "id", SignInGroup: []string{"platform=*"}, SessionLength: time.Hour}
		change(&settings)
		if _, err := settings.sessions("https://statemill.test"); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
