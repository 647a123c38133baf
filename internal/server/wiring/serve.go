package wiring

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/query/inventory/database"
	"github.com/statemill/statemill/internal/server/auth"
	"github.com/statemill/statemill/internal/store/natsd"
)

// DefaultListen is where serve and ingest listen unless told otherwise.
const DefaultListen = "127.0.0.1:8480"

// The files through which the CLI finds the server on its data folder.
const (
	AdminTokenFile = "admin-token"
	ServerURLFile  = "server-url"
)

// Serve is the settings of all the stages in one process.
type Serve struct {
	Process            Process `embed:""`
	NATSListen         string  `name:"nats-listen" group:"NATS" and:"nats-client" placeholder:"HOST:PORT" help:"Open the embedded NATS server to producers and consumers."`
	NATSClientPassword string  `name:"nats-client-password" group:"NATS" and:"nats-client" placeholder:"PASSWORD" help:"Their password, as the user \"client\"."`
	Index              bool    `group:"The index" default:"true" negatable:"" help:"Keep the index, for query, changes and find --history. --no-index removes its file."`

	Ingest  Ingest  `embed:""`
	Fetch   Fetch   `embed:"" group:"Schemas"`
	Render  Render  `embed:""`
	Publish Publish `embed:""`
}

// Serve runs until ctx ends.
func (s Serve) Serve(ctx context.Context, data DataDir, logs io.Writer) error {
	if s.NATSListen != "" && (s.Process.NATSURL != "" || s.NATSClientPassword == "") {
		return command.Usagef("--nats-listen needs a password, and does not go with --nats-url")
	}
	process, err := s.Process.compose(data, logs)
	if err != nil {
		return err
	}
	dir, release, err := data.lock()
	if err != nil {
		return err
	}
	defer release()

	if s.Ingest.AdminToken == "" {
		path := filepath.Join(dir, AdminTokenFile)
		if s.Ingest.AdminToken, err = adminToken(path); err != nil {
			return err
		}
		process.log.Info("the admin token is in a file", zap.String("path", path))
	}

	if s.Process.NATSURL == "" {
		tlsConfig, err := s.Process.tlsConfig()
		if err != nil {
			return err
		}
		embedded, err := natsd.Start(natsd.Config{Dir: natsDir(dir), Listen: s.NATSListen, ClientPassword: s.NATSClientPassword, TLS: tlsConfig, Keys: process.keys}, process.log)
		if err != nil {
			return err
		}
		defer embedded.Close()
		process.embedded, process.connect = embedded, embedded.Connect
		if s.NATSListen != "" {
			process.log.Info("NATS is open to clients", zap.String("nats_url", embedded.URL()))
		}
	}

	if s.Index && s.Ingest.IndexURL == "" {
		s.Ingest.indexDir = dir
	} else if err := database.Remove(filepath.Join(dir, IndexFile)); err != nil {
		// It would otherwise keep what is deleted from now on.
		return fmt.Errorf("removing the index: %w", err)
	}

	process.stages = []stageSettings{s.Ingest, s.Render, s.Publish}
	if s.Fetch.SchemaFetch {
		s.Fetch.isAlone = process.embedded != nil
		process.stages = append(process.stages, s.Fetch)
	}
	process.listening = func(url string) error {
		return os.WriteFile(filepath.Join(dir, ServerURLFile), []byte(url+"\n"), 0o600)
	}
	return s.Process.run(ctx, process)
}

func natsDir(dataDir string) string { return filepath.Join(dataDir, "nats") }

// lock makes the data folder and locks it. Two NATS servers on one folder would corrupt it.
func (d DataDir) lock() (dir string, release func(), err error) {
	if dir, err = d.Path(""); err != nil {
		return "", nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return "", nil, fmt.Errorf("locking the data folder: %w", err)
	}
	if !locked {
		return "", nil, fmt.Errorf("another statemill is running on %s; stop it, or choose another --data-dir", dir)
	}
	return dir, func() { _ = lock.Close() }, nil
}

// adminToken reads the token in a file, and makes one first if there is none.
func adminToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if token := strings.TrimSpace(string(text)); token != "" {
		return token, nil
	}
	token := auth.NewSecret()
	return token, os.WriteFile(path, []byte(token+"\n"), 0o600)
}
