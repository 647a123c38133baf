package cli

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/server/wiring"
)

// client leaves any error to the first call, so that a command reports wrong usage before a missing token.
func (g *globals) client() *client.Client {
	server, err := g.connect()
	if err != nil {
		return client.Unusable(err)
	}
	return server
}

// connect returns a client for the server that the flags name, or else to the one on the data folder.
func (g *globals) connect() (*client.Client, error) {
	local := g.localServer()
	server, token := cmp.Or(g.Server, local), g.Token
	// The local admin token is never sent to another machine.
	if token == "" && (server == local || isLoopback(server)) {
		admin, err := command.Secret("STATEMILL_ADMIN_TOKEN")
		if err != nil {
			return nil, err
		}
		token = cmp.Or(admin, g.dataFile(wiring.AdminTokenFile))
	}
	if token == "" {
		return nil, errors.New("no token for the server: start `statemill serve` on this data folder, or set STATEMILL_SERVER and STATEMILL_TOKEN")
	}
	return client.New(server, token)
}

func (g *globals) localServer() string {
	return cmp.Or(g.dataFile(wiring.ServerURLFile), "http://"+wiring.DefaultListen)
}

// dataFile returns the text of a small file in the data folder, or "" if it cannot be read.
func (g *globals) dataFile(name string) string {
	path, err := g.Path(name)
	if err != nil {
		return ""
	}
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

func isLoopback(server string) bool {
	u, err := url.Parse(server)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return ip.IsLoopback() || u.Hostname() == "localhost"
}
