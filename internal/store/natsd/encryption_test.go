package natsd_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/store/blobstore/keyring"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/natsd"
)

const planted = "planted-secret"

// addMessage starts a server, and returns how many messages its stream has after one more.
func addMessage(t *testing.T, dir string, keys ...*age.X25519Identity) uint64 {
	t.Helper()
	server, err := natsd.Start(natsd.Config{Dir: dir, Keys: keys}, zap.NewNop())
	ledgertest.Must(t, err)
	defer server.Close()
	conn, err := server.Connect()
	ledgertest.Must(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	ledgertest.Must(t, err)
	stream, err := js.CreateOrUpdateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	ledgertest.Must(t, err)
	ack, err := js.Publish(t.Context(), "s", []byte(planted))
	ledgertest.Must(t, err)
	if first, err := stream.GetMsg(t.Context(), 1); err != nil || string(first.Data) != planted {
		t.Errorf("the first message is %v, %v", first, err)
	}
	return ack.Sequence
}

func TestFilesAreEncryptedAndFollowAChangeOfKey(t *testing.T) {
	t.Parallel()
	old, _ := age.GenerateX25519Identity()
	fresh, _ := age.GenerateX25519Identity()
	for name, crash := range map[string]func(dir string){
		"no crash":      func(string) {},
		"while copying": func(dir string) { ledgertest.Must(t, os.CopyFS(dir+".encrypted", os.DirFS(dir))) },
		"between the renames": func(dir string) {
			ledgertest.Must(t, os.CopyFS(dir+".copy", os.DirFS(dir)))
			server, err := natsd.Start(natsd.Config{Dir: dir, Keys: keyring.Ring{old}}, zap.NewNop())
			ledgertest.Must(t, err)
			server.Close()
			ledgertest.Must(t, errors.Join(os.Rename(dir, dir+".encrypted"), os.Rename(dir+".copy", dir+".plain")))
		},
	} {
		parent := t.TempDir()
		dir := filepath.Join(parent, "nats")
		addMessage(t, dir)
		crash(dir)
		addMessage(t, dir, old)
		addMessage(t, dir, fresh, old)
		if n := addMessage(t, dir, fresh); n != 4 {
			t.Errorf("%s: the stream has %d messages", name, n)
		}
		ledgertest.Must(t, filepath.WalkDir(parent, func(path string, _ fs.DirEntry, err error) error {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(planted)) {
				t.Errorf("%s: %s is plain", name, path)
			}
			return err
		}))
		for _, keys := range []keyring.Ring{nil, {old}} {
			if _, err := natsd.Start(natsd.Config{Dir: dir, Keys: keys}, zap.NewNop()); !errors.Is(err, keyring.ErrMissing) {
				t.Errorf("%s: with the keys %v: %v", name, keys.Names(), err)
			}
		}
		ledgertest.Must(t, os.Remove(filepath.Join(dir, "key.age")))
		if _, err := natsd.Start(natsd.Config{Dir: dir, Keys: keyring.Ring{fresh}}, zap.NewNop()); err == nil || !strings.Contains(err.Error(), "statemill recover") {
			t.Errorf("%s: without key.age: %v", name, err)
		}
	}
}
