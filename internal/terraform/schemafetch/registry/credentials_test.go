//go:build unix

package registry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	svchost "github.com/hashicorp/terraform-svchost"
	"github.com/hashicorp/terraform-svchost/auth"

	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
)

func TestCredentialsAreFoundWhereTerraformKeepsThem(t *testing.T) {
	const host = "my-registry.test"
	block := func(token string) string { return fmt.Sprintf("credentials %q {\n  token = %q\n}\n", host, token) }
	const (
		loginFile   = ".terraform.d/credentials.tfrc.json"
		login       = `{"credentials": {"my-registry.test": {"token": "login"}}}`
		helperFile  = ".terraform.d/plugins/terraform-credentials-vault"
		helper      = "#!/bin/sh\necho \"{\\\"token\\\": \\\"$1\\\"}\"\n"
		helperBlock = "credentials_helper \"vault\" {\n  args = [\"helper\"]\n}\n"
	)
	type files = map[string]string
	for name, c := range map[string]struct {
		files                files
		variable, configFile string
		want, wantErr        string
	}{
		"nothing":                      {},
		"configuration":                {files: files{".terraformrc": block("rc")}, want: "rc"},
		"byte order mark":              {files: files{".tofurc": "\ufeff" + block("rc")}, want: "rc"},
		"OpenTofu's folder":            {files: files{"xdg/opentofu/tofurc": block("xdg")}, want: "xdg"},
		"tofu login":                   {files: files{"xdg/opentofu/credentials.tfrc.json": login}, want: "login"},
		"terraform login":              {files: files{loginFile: login}, want: "login"},
		"a variable before a file":     {files: files{loginFile: login}, variable: "variable", want: "variable"},
		"a chosen file before others":  {files: files{loginFile: login, "chosen": block("chosen")}, configFile: "chosen", want: "chosen"},
		"helper":                       {files: files{".terraformrc": helperBlock, helperFile: helper}, want: "helper"},
		"a file before a helper":       {files: files{".terraformrc": helperBlock + block("rc"), helperFile: helper}, want: "rc"},
		"missing helper":               {files: files{".terraformrc": helperBlock}, wantErr: `helper "vault" is not in`},
		"a broken file spares another": {files: files{".terraformrc": "\nsecret secret = ", loginFile: login}, want: "login", wantErr: "line 2 cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			home, content := t.TempDir(), fstest.MapFS{}
			for path, text := range c.files {
				content[path] = &fstest.MapFile{Data: []byte(text), Mode: 0o700}
			}
			must(t, os.CopyFS(home, content))
			t.Setenv("HOME", home)
			t.Setenv("XDG_CONFIG_HOME", filepath.Join(home, "xdg"))
			t.Setenv("TF_TOKEN_my__registry_test", c.variable)
			t.Setenv("TF_CLI_CONFIG_FILE", "")
			if c.configFile != "" {
				t.Setenv("TF_CLI_CONFIG_FILE", filepath.Join(home, c.configFile))
			}

			source, err := registry.Credentials()
			expectError(t, err, c.wantErr)
			if strings.Contains(fmt.Sprint(err), "secret") {
				t.Errorf("the error quotes the file: %v", err)
			}
			found, err := source.ForHost(svchost.Hostname(host))
			must(t, err)
			if got, _ := found.(auth.HostCredentialsToken); string(got) != c.want {
				t.Errorf("got the token %q, want %q", got, c.want)
			}
		})
	}
}
