package natsd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/keyring"
	"github.com/statemill/statemill/internal/store/record"
)

// keyFile holds JetStream's own key, which is random, and is encrypted with the operator's keys.
// So a change of those keys rewrites only this file.
const keyFile = "key.age"

// prepareKey returns the key of the files in dir, or "" if there is to be none. It encrypts files that are plain.
func prepareKey(dir string, keys keyring.Ring, log *zap.Logger) (string, error) {
	if err := finishSwap(dir); err != nil {
		return "", err
	}
	key, err := readKey(dir, keys)
	switch {
	case errors.Is(err, record.ErrCorrupt):
		return "", fmt.Errorf("%s is missing or damaged: remove the folder %s, and run `statemill recover`", filepath.Join(dir, keyFile), dir)
	case err != nil:
		return "", fmt.Errorf("the files of NATS are encrypted, and %w", err)
	case len(keys) == 0:
		return "", nil
	case key == "" && hasFile(dir, server.JetStreamMetaFile):
		log.Info("encrypting the files of NATS")
		key = rand.Text()
		return key, encryptCopy(dir, key, keys, log)
	default:
		key = cmp.Or(key, rand.Text())
		return key, writeKey(dir, key, keys)
	}
}

// hasFile reports whether any stream has a file.
func hasFile(dir, name string) bool {
	found, _ := fs.Glob(os.DirFS(dir), server.JetStreamStoreDir+"/*/streams/*/"+name)
	return len(found) > 0
}

func readKey(dir string, keys keyring.Ring) (string, error) {
	file, err := os.Open(filepath.Join(dir, keyFile))
	switch {
	case errors.Is(err, fs.ErrNotExist) && hasFile(dir, server.JetStreamMetaFileKey):
		return "", record.ErrCorrupt
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	}
	defer file.Close()
	plain, name, err := keys.Decrypt(file)
	if err != nil || name == "" {
		return "", cmp.Or(err, record.ErrCorrupt)
	}
	key, err := io.ReadAll(plain)
	return string(key), err
}

// writeKey lets every one of the keys read the file, so that any of them can be retired.
func writeKey(dir, key string, keys keyring.Ring) error {
	encrypted, err := keys.Encrypt(strings.NewReader(key), keys.Names()...)
	if err != nil {
		return err
	}
	folder := blobstore.NewFolder(dir)
	defer folder.Close()
	return folder.Write(context.Background(), keyFile, encrypted)
}

// encryptCopy lets NATS encrypt a copy of the folder, and then swaps the two. NATS overwrites each
// file in place, so a crash would otherwise lose messages.
func encryptCopy(dir, key string, keys keyring.Ring, log *zap.Logger) error {
	fresh := dir + ".encrypted"
	if err := os.RemoveAll(fresh); err != nil {
		return err
	}
	if err := writeKey(fresh, key, keys); err != nil {
		return err
	}
	if err := os.CopyFS(fresh, os.DirFS(dir)); err != nil {
		return err
	}
	converter, err := (&Server{config: Config{Dir: fresh}, log: log, password: rand.Text(), key: key}).startInstance()
	if err != nil {
		return err
	}
	converter.close()
	if err := converter.writable.Err(); err != nil {
		return errors.New("NATS could not write its encrypted files; free some space")
	}
	if err := syncFiles(fresh); err != nil {
		return err
	}
	if err := os.Rename(dir, dir+".plain"); err != nil {
		return err
	}
	return finishSwap(dir)
}

// finishSwap does what is left of encryptCopy once the plain folder has been moved aside.
func finishSwap(dir string) error {
	if _, err := os.Stat(dir + ".plain"); err != nil {
		return nil
	}
	if err := os.Rename(dir+".encrypted", dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(dir + ".plain")
}

func syncFiles(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}
