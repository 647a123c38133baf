//go:build !linux

package cli

import "os"

func readFile(path string) ([]byte, error) { return os.ReadFile(path) }
