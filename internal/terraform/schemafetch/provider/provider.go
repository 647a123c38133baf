// Package provider runs a Terraform provider just long enough to read its schemas, over plugin
// protocol 5 or 6. The provider gets an empty environment, a private folder and a time limit. On
// Linux it is confined too. Where CheckConfinement says that it cannot be, it has all the user's rights.
package provider

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrProtocol is matched by the error for a provider that speaks neither protocol.
var ErrProtocol = errors.New("statemill reads plugin protocols 5 and 6, which are those of Terraform 0.12 and later")

// ErrNoConfinement means that providers run with all the user's rights.
var ErrNoConfinement = errors.New("this system cannot confine a provider")

// Program is a provider on disk.
type Program struct {
	Executable string
	// Dir is a folder that holds only the provider's package, which it may read. It is empty if there is none.
	Dir string
}

// The AWS provider's answer takes 15 MB.
const maxAnswer = 256 << 20

// Read runs a provider and returns its schemas as `terraform providers schema -json` prints
// them for an address, without the parts that do not affect state. No process outlives the call.
func Read(ctx context.Context, program Program, address string, timeout time.Duration) ([]byte, error) {
	dir, err := os.MkdirTemp(socketRoot(), "statemill-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	p := &process{ctx: limited, program: program, dir: dir}
	answer, err := requestSchemas(limited, p)
	switch {
	case err == nil:
		return answer.dump(address)
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case limited.Err() != nil:
		return nil, fmt.Errorf("the provider did not answer within %s; raise --provider-timeout if it is only slow%s", timeout, p.stderrSuffix())
	default:
		return nil, explain(err, p)
	}
}

// requestSchemas returns only after the process has ended.
func requestSchemas(ctx context.Context, p *process) (a answer, err error) {
	client := plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			MagicCookieKey: "TF_PLUGIN_MAGIC_COOKIE", MagicCookieValue: "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
		},
		VersionedPlugins: map[int]plugin.PluginSet{5: {}, 6: {}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		RunnerFunc: func(_ hclog.Logger, spec *exec.Cmd, _ string) (runner.Runner, error) {
			p.handshakeEnv = spec.Env
			return p, nil
		},
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: p.dir},
		SkipHostEnv:      true,
		AutoMTLS:         true,      // On Windows the provider listens on TCP.
		StartTimeout:     time.Hour, // ctx ends it sooner.
		Logger:           hclog.NewNullLogger(),
		Stderr:           &p.stderr,
	})
	defer client.Kill()
	defer p.kill() // This runs first, because client.Kill would wait for a provider that ignores it.
	protocol, err := client.Client()
	if err != nil {
		return a, err
	}
	conn := protocol.(*plugin.GRPCClient).Conn
	a.protocol = client.NegotiatedVersion()
	call := func(method string, reply *[]byte) error {
		return conn.Invoke(ctx, fmt.Sprintf("/tfplugin%d.Provider/%s", a.protocol, method), nil, reply,
			grpc.ForceCodec(rawCodec{}), grpc.MaxCallRecvMsgSize(maxAnswer))
	}
	if err := call(map[int]string{5: "GetSchema", 6: "GetProviderSchema"}[a.protocol], &a.schemas); err != nil {
		return a, err
	}
	// Identities came with Terraform 1.12.
	if err := call("GetResourceIdentitySchemas", &a.identities); status.Code(err) != codes.Unimplemented {
		return a, err
	}
	return a, nil
}

// explain replaces go-plugin's messages, which are written for a plugin's author.
func explain(err error, p *process) error {
	text, _, _ := strings.Cut(err.Error(), "\n")
	output, unrecognized := strings.CutPrefix(text, "Unrecognized remote plugin message: ")
	switch {
	case p.cmd == nil:
		return fmt.Errorf("cannot start the provider: %w", err)
	case strings.Contains(strings.ToLower(text), "incompatible api version"):
		return fmt.Errorf("the provider speaks another protocol: %w", ErrProtocol)
	case output != "" && unrecognized:
		return fmt.Errorf("the program is not a provider: it printed %.100q in place of the handshake%s", output, p.stderrSuffix())
	case unrecognized, status.Code(err) == codes.Unavailable:
		return fmt.Errorf("the provider stopped before it answered (%v)%s", p.cmd.ProcessState, p.stderrSuffix())
	default:
		return fmt.Errorf("the provider gave no usable answer: %.200s%s", text, p.stderrSuffix())
	}
}

// rawCodec sends an empty message, which is all that either request needs, and leaves the reply as bytes.
// Generated code would add its descriptors to the start of every statemill command.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(any) ([]byte, error) { return nil, nil }

func (rawCodec) Unmarshal(data []byte, reply any) error {
	*reply.(*[]byte) = bytes.Clone(data)
	return nil
}
