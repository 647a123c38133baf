//go:build e2e

package access_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// vault is a real Vault, which issues identity tokens to one job.
type vault struct {
	t               *testing.T
	address, issuer string
	jobToken        string
}

func (v vault) call(token string, args ...string) string {
	v.t.Helper()
	cmd := exec.CommandContext(v.t.Context(), tftest.Program(v.t, "vault"), args...)
	cmd.Env = append(tftest.IsolatedEnv(), "VAULT_ADDR="+v.address, "VAULT_TOKEN="+token, "HOME="+v.t.TempDir())
	result := stack.Capture(v.t, cmd)
	if result.Code != 0 {
		v.t.Fatalf("vault %s: %s", args, result.Err)
	}
	return strings.TrimSpace(result.Out)
}

func startVault(t *testing.T) vault {
	listen := fmt.Sprint("127.0.0.1:", stack.FreePorts(t, 1)[0])
	stack.Start(t, tftest.Program(t, "vault"), regexp.MustCompile(`Root Token: (root)`), append(tftest.IsolatedEnv(), "HOME="+t.TempDir()),
		"server", "-dev", "-dev-root-token-id=root", "-dev-no-store-token", "-dev-listen-address="+listen)
	v := vault{t: t, address: "http://" + listen, issuer: "http://" + listen + "/v1/identity/oidc"}
	policy := filepath.Join(t.TempDir(), "policy")
	stack.Must(t, os.WriteFile(policy, []byte(`path "identity/oidc/token/*" { capabilities = ["read"] }`), 0o600))
	v.call("root", "policy", "write", "job", policy)
	v.call("root", "write", "identity/oidc/config", "issuer="+v.address)
	v.call("root", "write", "identity/oidc/key/ci", "allowed_client_ids=*")
	v.call("root", "auth", "enable", "userpass")
	v.call("root", "write", "auth/userpass/users/job", "password=password", "policies=job")
	v.jobToken = v.call("root", "write", "-field=token", "auth/userpass/login/job", "password=password")
	return v
}

func (v vault) identity(audience, repository string, lasts time.Duration) string {
	v.t.Helper()
	v.call("root", "write", "identity/oidc/role/job", "key=ci", "client_id="+audience, "ttl="+lasts.String(),
		fmt.Sprintf(`template={"repository":%q,"sha":"0123456789abcdef","run_id":"42"}`, repository))
	return v.call(v.jobToken, "read", "-field=token", "identity/oidc/token/job")
}

// asJob runs the CLI with no token but those in env.
func asJob(t *testing.T, s *stack.Stack, env []string, args ...string) stack.Result {
	t.Helper()
	cmd := s.Command(args...)
	cmd.Env = append(append(cmd.Env, "STATEMILL_TOKEN=", "STATEMILL_ADMIN_TOKEN="), env...)
	return stack.Capture(t, cmd)
}

func TestAnApplyOutlastsTheTokensThatVaultGotIt(t *testing.T) {
	t.Parallel()
	const lasts = 30 * time.Second
	s, v := stack.Run(t, stack.Options{}), startVault(t)
	s.CLI("trust", "create", "infra", "--issuer", v.issuer, "--audience", "statemill", "--claim", "repository=acme/infra", "--grant", "write:acme/prod", "--expires", "30s")
	s.Try("trust", "list").Expect(t, 0, "write:acme/prod")
	s.Try("trust", "create", "all", "--issuer", v.issuer, "--audience", "statemill", "--grant", "write:*").Expect(t, 1, "needs a claim")
	login := func(env ...string) stack.Result { return asJob(t, s, env, "login") }
	login().Expect(t, 1, "id-token: write")
	login("STATEMILL_ID_TOKEN="+v.identity("other", "acme/infra", time.Hour)).Expect(t, 1, "audience")
	login("STATEMILL_ID_TOKEN="+v.identity("statemill", "acme/fork", time.Hour)).Expect(t, 1, "accepts its repository")

	runner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer runner" && r.FormValue("api-version") == "2.0" {
			_ = json.NewEncoder(w).Encode(map[string]string{"value": v.identity(r.FormValue("audience"), "acme/infra", time.Hour)})
		}
	}))
	defer runner.Close()
	login("ACTIONS_ID_TOKEN_REQUEST_URL="+runner.URL+"?api-version=2.0", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=runner").Expect(t, 0, "logged in as trust:infra")
	v.call("root", "write", "-f", "identity/oidc/key/ci/rotate")

	project, gate := tftest.New(t, "terraform"), filepath.Join(t.TempDir(), "gate")
	project.Write("main.tf", fmt.Sprintf(`resource "random_id" "slow" {
  byte_length = 4
  provisioner "local-exec" { command = "until [ -e %s ]; do /bin/sleep 0.1; done" }
}`, gate))
	stack.UseBackend(project, s.URL(), "acme/prod")
	project.Run("init")
	identity := "STATEMILL_ID_TOKEN_FILE=" + s.File([]byte(v.identity("statemill", "acme/infra", lasts)+"\r\n"))
	token := strings.TrimSpace(login(identity).Out)
	project.Env = append(project.Env, "TF_HTTP_PASSWORD="+token)
	synced := asJob(t, s, []string{"STATEMILL_TOKEN=" + token}, "schemas", "sync", "acme/prod", project.Dir)
	synced.Expect(t, 0, "pinned 1 provider")
	synced.Expect(t, 0, "statemill schemas fetch registry.terraform.io/hashicorp/random@")

	applied := make(chan error, 1)
	go func() {
		_, err := project.Try("apply", "-auto-approve")
		applied <- err
	}()
	ledgertest.Eventually(t, "the token has expired", func() bool { return s.Send(token, "GET /v1/workspaces", "").Status == http.StatusUnauthorized })
	login(identity).Expect(t, 1, "expired")
	stack.Must(t, os.WriteFile(gate, nil, 0o600))
	stack.Must(t, <-applied)

	saved := s.Await("acme/prod", api.Latest, stack.Rendered)
	if job := saved.Author.Job; saved.Author.Token != "trust:infra" || job.Repository != "acme/infra" || job.Commit != "0123456789abcdef" || job.Run != "42" || len(saved.Pins) != 1 {
		t.Errorf("the version is %+v", saved)
	}
	s.Try("versions", "acme/prod").Expect(t, 0, "acme/infra@0123456789ab run 42")
	s.Try("get", "acme/prod", "--raw").Expect(t, 0, "b64_url")
	s.Send(stack.AdminToken, "LOCK /v1/workspaces/acme/prod/state", `{"ID":"next"}`).Expect(t, http.StatusOK, "")
	s.Send(token, "GET /v1/workspaces/acme/prod/state", "").Expect(t, http.StatusUnauthorized, "has expired")
}

func TestTokensWithSeveralGrantsAndAnExpiry(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	token := strings.TrimSpace(s.CLI("tokens", "create", "ci", "--role", "read", "--workspaces", "acme/a", "--workspaces", "acme/b", "--grant", "outputs:acme/c", "--expires", "90d"))
	for name, status := range map[string]int{"a": http.StatusNotFound, "b": http.StatusNotFound, "c": http.StatusForbidden} {
		s.Send(token, "GET /v1/workspaces/acme/"+name+"/state", "").Expect(t, status, "")
	}
	for listed := range s.Client().Tokens(t.Context()) {
		if days := time.Until(listed.Expires).Round(time.Hour); days != 90*24*time.Hour || listed.LastUsed.IsZero() || len(listed.Grants) != 3 {
			t.Errorf("got %+v", listed)
		}
	}
	s.Try("tokens", "list").Expect(t, 0, "acme/c,acme/a,acme/b")
	s.Try("tokens", "create", "b", "--grant", "read:acme/{a,b}").Expect(t, 2, "would match nothing")
	s.Try("tokens", "create", "b", "--role", "read", "--role", "write", "--workspaces", "acme").Expect(t, 2, "repeat --grant")
	s.Try("tokens", "create", "b", "--role", "read").Expect(t, 2, "--workspaces")
}
