// Package ledgertest gives tests a real embedded NATS server and a folder blob store.
package ledgertest

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/helpers/spool"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/natsd"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/events"
)

// Config is the streams' size in tests.
var Config = streams.Config{Replicas: 1, LedgerBytes: 64 << 20, QueueBytes: 64 << 20}

// Env is the storage that every stage needs. It is torn down when the test ends.
type Env struct {
	Conn *nats.Conn
	// Faults is the backend beneath Blobs.
	Faults  *blobtest.Faulty
	Blobs   *blobstore.Store
	Catalog *catalog.Catalog
	Ledger  *ledger.Ledger
}

// New returns an empty environment.
func New(t testing.TB) *Env {
	t.Helper()
	env := &Env{Conn: Connect(t), Faults: &blobtest.Faulty{Backend: blobstore.NewFolder(t.TempDir())}}
	env.Blobs = blobstore.New(env.Faults)
	env.Catalog = catalog.New(env.Blobs)
	env.Catalog.KeyDelay = 50 * time.Millisecond
	var err error
	env.Ledger, err = ledger.Open(t.Context(), env.Conn, env.Catalog, Config)
	Must(t, err)
	return env
}

// Connect starts an empty NATS server and connects to it.
func Connect(t testing.TB) *nats.Conn {
	t.Helper()
	server, err := natsd.Start(natsd.Config{Dir: t.TempDir()}, zap.NewNop())
	Must(t, err)
	t.Cleanup(server.Close)
	conn, err := server.Connect()
	Must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// State returns a small raw state with one output, and no resources.
func State(lineage string, serial uint64, value string) []byte {
	return fmt.Appendf(nil, `{"version":4,"terraform_version":"1.15.5","serial":%d,"lineage":%q,`+
		`"outputs":{"value":{"value":%q,"type":"string"}},"resources":[]}`+"\n", serial, lineage, value)
}

// Append commits a state as the workspace's head, with none of the writing rules.
func (e *Env) Append(t testing.TB, ws events.Workspace, state []byte) record.Version {
	t.Helper()
	var fields struct {
		Serial    uint64
		Lineage   string
		Encrypted string `json:"encrypted_data"`
	}
	Must(t, json.Unmarshal(state, &fields))
	raw, digest := Spool(t, state), md5.Sum(state)
	v := record.Version{
		Workspace: ws, ID: record.NewID("v-"), Number: 1, Serial: fields.Serial, Lineage: fields.Lineage,
		Time: time.Now().UTC(), Size: raw.Size(), SHA256: raw.SHA256(), MD5: hex.EncodeToString(digest[:]),
		Encrypted: fields.Encrypted != "", Source: record.Source{Kind: record.FromBackend},
	}
	Must(t, e.Catalog.CreateRaw(t.Context(), v, raw))
	Must(t, e.Ledger.Change(t.Context(), ws, func(head ledger.Head) error {
		if head.Version != nil {
			v.Number = head.Version.Number + 1
		}
		return e.Ledger.Append(t.Context(), head, v)
	}))
	Must(t, e.Catalog.PutVersion(t.Context(), v))
	e.Ledger.Registers.HintStored(v)
	return v
}

// Spool returns a finished spool of data.
func Spool(t testing.TB, data []byte) *spool.Spool {
	t.Helper()
	s, err := spool.Fill(bytes.NewReader(data))
	Must(t, err)
	t.Cleanup(func() { Must(t, s.Close()) })
	return s
}

// Start calls a blocking Run method in the background. It is stopped, and must then return nil,
// when stop is called or the test ends.
func Start(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Eventually waits for a condition, and fails the test if it never holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(90 * time.Second)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
