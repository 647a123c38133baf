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

var errNoToken = errors.New("no token for the server: start `statemill serve` on this data folder, or set STATEMILL_SERVER and STATEMILL_TOKEN")

// client connects to the server that the flags name, or else to the one on the data folder. It leaves
// any error to the first call, so that a command reports wrong usage before a missing token.
func (g *globals) client() *client.Client {
	local := g.localServer()
	server, token := cmp.Or(g.Server, local), g.Token
	// The local admin token is never sent to another machine.
	if token == "" && (server == local || isLoopback(server)) {
		admin, err := command.Secret("STATEMILL_ADMIN_TOKEN")
		if err != nil {
			return client.Unusable(err)
		}
		token = cmp.Or(admin, g.dataFile(wiring.AdminTokenFile))
	}
	if token == "" {
		return client.Unusable(errNoToken)
	}
	connected, err := client.New(server, token)
	if err != nil {
		return client.Unusable(err)
	}
	return connected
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
