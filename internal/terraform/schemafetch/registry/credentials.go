package registry

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	svchost "github.com/hashicorp/terraform-svchost"
	"github.com/hashicorp/terraform-svchost/auth"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// credentials is what Terraform's settings say about tokens.
type credentials struct {
	// tokens has the form that svchost takes.
	tokens  map[svchost.Hostname]map[string]any
	helpers auth.Credentials
	dir     string
}

// Credentials finds tokens where Terraform and OpenTofu do. A TF_TOKEN_ variable comes first, then the CLI's
// configuration with what `terraform login` saved, and then a credentials helper. The error names
// the files that were skipped. The tokens from the other files are returned with it.
func Credentials() (auth.CredentialsSource, error) {
	home, _ := os.UserHomeDir()
	c := credentials{tokens: map[svchost.Hostname]map[string]any{}, dir: filepath.Join(home, ".terraform.d")}
	files := []string{filepath.Join(home, ".terraformrc"), filepath.Join(home, ".tofurc")}
	if runtime.GOOS == "windows" {
		home = os.Getenv("APPDATA")
		c.dir, files = filepath.Join(home, "terraform.d"), []string{filepath.Join(home, "terraform.rc"), filepath.Join(home, "tofu.rc")}
	}
	if home == "" {
		files = nil // They would be looked for in the current folder.
	} else {
		files = slices.Concat(files, glob(c.dir, "*.tfrc"), glob(c.dir, "*.tfrc.json"))
	}
	if xdg := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(xdg) {
		dir := filepath.Join(xdg, "opentofu")
		files = slices.Concat(files, glob(dir, "tofurc"), glob(dir, "*.tfrc"), glob(dir, "*.tfrc.json"))
	}
	if chosen := os.Getenv("TF_CLI_CONFIG_FILE"); chosen != "" {
		files = []string{chosen}
	}
	var errs []error
	for _, file := range files {
		if err := c.read(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, fmt.Errorf("took no token from %s: %w", file, err))
		}
	}
	for _, variable := range os.Environ() {
		if rest, ok := strings.CutPrefix(variable, "TF_TOKEN_"); ok {
			name, token, _ := strings.Cut(rest, "=")
			c.add(strings.NewReplacer("__", "-", "_", ".").Replace(name), token)
		}
	}
	return auth.CachingCredentialsSource(append(auth.Credentials{auth.StaticCredentialsSource(c.tokens)}, c.helpers...)), errors.Join(errs...)
}

func glob(dir, pattern string) []string {
	found, _ := fs.Glob(os.DirFS(dir), pattern)
	for i, name := range found {
		found[i] = filepath.Join(dir, name)
	}
	return found
}

func (c *credentials) add(name, token string) {
	if host, err := svchost.ForComparison(svchost.ForDisplay(name)); err == nil && token != "" {
		c.tokens[host] = map[string]any{"token": token}
	}
}

// read reports only the line number of a syntax error, because HCL's messages can quote a token.
func (c *credentials) read(name string) error {
	text, err := os.ReadFile(name)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return err
	}
	file, diags := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		file, diags = hcljson.Parse(text, name)
	}
	if diags.HasErrors() {
		return fmt.Errorf("line %d cannot be read", cmp.Or(diags[0].Subject, &hcl.Range{}).Start.Line)
	}
	content, _, _ := file.Body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "credentials", LabelNames: []string{"host"}}, {Type: "credentials_helper", LabelNames: []string{"name"}},
	}})
	for _, block := range content.Blocks {
		attributes, _ := block.Body.JustAttributes()
		if block.Type == "credentials" {
			c.add(block.Labels[0], strings.Join(stringsIn(attributes["token"]), ""))
			continue
		}
		program := "terraform-credentials-" + block.Labels[0] + "*"
		found := slices.Concat(glob(c.dir, "plugins/"+program), glob(c.dir, "plugins/"+Platform+"/"+program))
		if len(found) == 0 || !filepath.IsAbs(found[0]) {
			return fmt.Errorf("its credentials helper %q is not in %s", block.Labels[0], filepath.Join(c.dir, "plugins"))
		}
		c.helpers = append(c.helpers, auth.HelperProgramCredentialsSource(found[0], stringsIn(attributes["args"])...))
	}
	return nil
}

// stringsIn returns the strings in an attribute that is a string or a list of strings.
func stringsIn(attribute *hcl.Attribute) (all []string) {
	if attribute == nil {
		return nil
	}
	value, _ := attribute.Expr.Value(nil)
	for _, v := range cty.DeepValues(value) {
		if v.Type() == cty.String && v.IsKnown() && !v.IsNull() {
			all = append(all, v.AsString())
		}
	}
	return all
}
