package database

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/crypto/xts"
	"modernc.org/sqlite/vfs"
)

// The names by which SQLite knows the only two files that it may touch.
const (
	mainName    = "index"
	journalName = mainName + journalSuffix

	journalSuffix = "-journal"
)

// files is SQLite's view of the disk.
type files struct {
	path string
	// cipher is nil if the files are not encrypted.
	cipher *xts.Cipher
}

// resolve gives any other name the empty path, which the system never finds.
func (f files) resolve(name string) string {
	return map[string]string{mainName: f.path, journalName: f.path + journalSuffix}[name]
}

func (files) FullPathname(name string) (string, error) { return name, nil }

func (f files) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	mode := os.O_RDWR
	if name == journalName {
		mode |= os.O_CREATE
	}
	opened, err := os.OpenFile(f.resolve(name), mode, 0o600)
	if err != nil {
		return nil, 0, err
	}
	return &file{File: opened, cipher: f.cipher, isMain: name == mainName}, flags, nil
}

func (f files) Delete(name string, _ bool) error { return os.Remove(f.resolve(name)) }

// Access counts an empty journal as none, as SQLite's own file system does.
func (f files) Access(name string, _ vfs.AccessFlag) (bool, error) {
	info, err := os.Stat(f.resolve(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && info.Size() > 0, err
}

// file is the database or its journal. SQLite uses it from one goroutine at a time.
type file struct {
	*os.File
	cipher *xts.Cipher
	isMain bool
	buffer []byte
}

func (f *file) Sync(vfs.SyncFlag) error { return f.File.Sync() }

func (f *file) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if f.cipher == nil {
		return f.File.ReadAt(p, offset)
	}
	start, sectors := f.sectorsAround(offset, len(p))
	read, err := f.readSectors(sectors, start)
	if err != nil {
		return 0, err
	}
	n := copy(p, sectors[min(int(offset-start), read):read])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	start, sectors := f.sectorsAround(offset, len(p))
	if f.cipher != nil && len(sectors) != len(p) {
		if _, err := f.readSectors(sectors, start); err != nil {
			return 0, err
		}
	}
	data := sectors[offset-start:][:len(p)]
	copy(data, p)
	if f.isMain && len(p) == pageSize {
		clearUnused(data)
	}
	if f.cipher == nil {
		return f.File.WriteAt(data, offset)
	}
	f.eachSector(sectors, start, f.cipher.Encrypt)
	if _, err := f.File.WriteAt(sectors, start); err != nil {
		return 0, err
	}
	return len(p), nil
}

// clearUnused zeroes the middle of a b-tree page, between its list of cells and the cells. SQLite's
// secure_delete clears a row where it is, but not the copy left there when it was moved to another page.
// The other kinds of page start with a page number, whose first byte is 0.
func clearUnused(page []byte) {
	header := 0
	switch page[0] {
	case 2, 5:
		header = 12
	case 10, 13:
		header = 8
	default:
		return
	}
	from, to := header+2*int(binary.BigEndian.Uint16(page[3:])), int(binary.BigEndian.Uint16(page[5:]))
	if from < to && to <= len(page) {
		clear(page[from:to])
	}
}

// sectorSize is the unit of encryption, which is AES-XTS as on an encrypted disk.
const sectorSize = 512

// sectorsAround returns a buffer for the whole sectors that a range lies in, and where they start.
func (f *file) sectorsAround(offset int64, length int) (start int64, sectors []byte) {
	start = offset - offset%sectorSize
	size := (int(offset-start) + length + sectorSize - 1) / sectorSize * sectorSize
	f.buffer = slices.Grow(f.buffer[:0], size)[:size]
	return start, f.buffer
}

// readSectors decrypts as many sectors as the file has, and zeroes the rest.
func (f *file) readSectors(sectors []byte, start int64) (int, error) {
	n, err := f.File.ReadAt(sectors, start)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	n -= n % sectorSize
	clear(sectors[n:])
	f.eachSector(sectors[:n], start, func(plain, stored []byte, number uint64) {
		// A sector that was never written is zero, and must read so.
		if [sectorSize]byte(stored) != [sectorSize]byte{} {
			f.cipher.Decrypt(plain, stored, number)
		}
	})
	return n, nil
}

func (f *file) eachSector(sectors []byte, start int64, transform func(to, from []byte, number uint64)) {
	number := uint64(start / sectorSize)
	if !f.isMain {
		number |= 1 << 63
	}
	for sector := range slices.Chunk(sectors, sectorSize) {
		transform(sector, sector, number)
		number++
	}
}
