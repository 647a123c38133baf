package natsd

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/helpers/retry"
)

const (
	restartPause = time.Second
	// spaceToRestart is enough for the files that NATS rewrites as it starts, and for many writes after that.
	spaceToRestart = 1 << 20
)

// Writable is false from a failed write to the disk until the server has restarted.
func (s *Server) Writable() bool { return s.current.Load().writable.Err() == nil }

// restartAfterWriteErrors runs until ctx ends. Once a write has failed, NATS refuses every later
// write to that stream, even when the disk has space again.
func (s *Server) restartAfterWriteErrors(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.current.Load().writable.Done():
		}
		s.log.Error("the embedded NATS server cannot write to its disk; free some space, and it will restart by itself", zap.String("path", s.config.Dir))
		for !s.Writable() && retry.Sleep(ctx, restartPause) == nil {
			// Until there is space, the old instance stays up and answers reads.
			if checkSpace(s.config.Dir) != nil {
				continue
			}
			s.current.Load().close()
			next, err := s.startInstance()
			if err != nil {
				s.log.Error("cannot restart the embedded NATS server; trying again", zap.Error(err))
				continue
			}
			s.current.Store(next)
			s.log.Info("restarted the embedded NATS server")
		}
	}
}

// checkSpace writes a file, which also detects a quota or a failed disk. The bytes are random, so
// that a file system cannot compress them.
func checkSpace(dir string) error {
	path := filepath.Join(dir, "space-check")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, spaceToRestart)
	return errors.Join(err, file.Sync(), file.Close(), os.Remove(path))
}
