package command

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/statemill/statemill/internal/helpers/printable"
)

const maxSecretSize = 64 << 10

// secretFiles lets every setting whose name ends in token, password or secret come from a file.
func secretFiles(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	if !slices.Contains([]string{"token", "password", "secret"}, flag.Name[strings.LastIndex(flag.Name, "-")+1:]) {
		return nil, nil
	}
	for _, variable := range flag.Envs {
		if secret, err := Secret(variable); secret != "" || err != nil {
			return secret, err
		}
	}
	return nil, nil
}

// Secret returns a variable's value, or else the one line in the file that the variable's name with
// _FILE names. Its errors quote neither, since a secret may have been put in the path's place.
func Secret(variable string) (string, error) {
	value, path := os.Getenv(variable), os.Getenv(variable+"_FILE")
	if path == "" {
		return value, nil
	}
	if value != "" {
		return "", fmt.Errorf("both %s and %[1]s_FILE are set; unset one", variable)
	}
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSecretSize+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the file that %s_FILE names: %w", variable, err)
	}
	value = strings.TrimSpace(string(data))
	if value == "" || len(data) > maxSecretSize || printable.Escape(value) != value {
		return "", fmt.Errorf("the file that %s_FILE names must hold the secret alone, on one line", variable)
	}
	return value, nil
}
