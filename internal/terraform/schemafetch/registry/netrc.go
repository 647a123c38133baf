package registry

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"

	"github.com/jdx/go-netrc"
)

// addNetrcLogin uses the file that $NETRC names, or the one in the home folder.
func addNetrcLogin(req *http.Request) error {
	path := os.Getenv("NETRC")
	if home, err := os.UserHomeDir(); path == "" && err == nil {
		path = filepath.Join(home, ".netrc")
		if runtime.GOOS == "windows" {
			path = filepath.Join(home, "_netrc")
		}
	}
	logins, err := netrc.Parse(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s cannot be read as a .netrc file", path) // The parser's error could quote a password.
	}
	if machine := cmp.Or(logins.Machine(req.URL.Host), logins.Machine(req.URL.Hostname())); machine != nil {
		req.SetBasicAuth(machine.Get("login"), machine.Get("password"))
	}
	return nil
}
