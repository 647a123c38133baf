//go:build e2e

package schemas_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// suggestsSecret is broader than the rules of redaction. It matches any key, and a secret's word anywhere in a name.
var suggestsSecret = regexp.MustCompile(`passw|passphrase|pwd|secret|token|credential|psk|salt|connection_string|keytab|_key(s|_value|_raw)?$|` +
	`(^|_)(pass|sas|seed|cak|jwt|datakey|(auth|activation)_code)$`)

// staysVisible has the exceptions, as patterns for the end of TYPE.PATH.
var staysVisible = map[string]string{
	"It names a secret, or says where one is": `ids?|arns?|arn_list|names?|version|alias|uri|url|path|location|param|parameter|secret_env|` +
		`runtime_environment_secrets|registry_credential.credential|managed_storage_account.storage_account_key|` +
		`(cloud_run|cloudfunctions2?|secret_manager)_\S+\.secret|secret_ref.secret`,
	"It is a setting or a date": `type|mode|methods?|strategy|prefix|separator|provider|vendor|interval|duration|time|date|ttl|policy|status|count|` +
		`permissions|domains|endpoint|host|aud|token_url_\w+|token_validity_units.\w+|pre_token_generation|allow_credentials_header_value|` +
		`output_credentials|randomization_salt|additional_unattend_config.pass`,
	"It is a digest":                       `sha256|thumbprint`,
	"It is a public key":                   `(public|authorized|gpg|pgp|site)_keys?|cloudfront_public_key.encoded_key`,
	"It names a managed key":               `kms_keys?|(kms|customer_managed)_(encryption_)?key`,
	"It is the key of an object or a row":  `(s3|object|file|partition|hash|range|row|shard|search|cache)_key(s|_value)?`,
	"It is the name of a field":            `(tag|label|group|dimension|project|route|response|body|attribute|parameter|map_block|tag_value_of)_keys?`,
	"It tells requests or revisions apart": `(client|creation|lock|update|version)_token`,
	"It is published in DNS":               `(verification|validation)_token|dkim_tokens|dkim_signing_attributes.tokens|site_verification_token.token`,
	"It is an address with no credentials": `(pinecone_configuration|connection_alias).connection_string|oracle_\w+.connection_strings`,
}

// planter fills the unmarked strings whose names suggest a secret.
type planter struct {
	// paths has the place of each secret, which includes its own position here.
	paths []string
}

func madeUpSecret(number int) string { return fmt.Sprintf("Made-up-%d-secret", number) }

// block returns nil if it has no such string, as the other methods do.
func (p *planter) block(path string, b *tfjson.SchemaBlock) any {
	value := fields{}
	for name, a := range b.Attributes {
		switch {
		case a.Sensitive:
		case a.AttributeNestedType != nil:
			value[name] = nest(a.AttributeNestedType.NestingMode, p.block(path+"."+name, &tfjson.SchemaBlock{Attributes: a.AttributeNestedType.Attributes}))
		default:
			value[name] = p.value(path+"."+name, a.AttributeType)
		}
	}
	for name, nested := range b.NestedBlocks {
		value[name] = nest(nested.NestingMode, p.block(path+"."+name, nested.Block))
	}
	return unlessEmpty(value)
}

func (p *planter) value(path string, typ cty.Type) any {
	switch {
	case typ == cty.String && suggestsSecret.MatchString(path[strings.LastIndex(path, ".")+1:]):
		p.paths = append(p.paths, path)
		return madeUpSecret(len(p.paths) - 1)
	case typ.IsMapType():
		return nest(tfjson.SchemaNestingModeMap, p.value(path, typ.ElementType()))
	case typ.IsCollectionType():
		return nest(tfjson.SchemaNestingModeList, p.value(path, typ.ElementType()))
	case typ.IsObjectType():
		value := fields{}
		for name, attribute := range typ.AttributeTypes() {
			value[name] = p.value(path+"."+name, attribute)
		}
		return unlessEmpty(value)
	default:
		return nil
	}
}

func unlessEmpty(value fields) any {
	for _, member := range value {
		if member != nil {
			return value
		}
	}
	return nil
}

func nest(mode tfjson.SchemaNestingMode, value any) any {
	switch {
	case value == nil, mode == tfjson.SchemaNestingModeSingle, mode == tfjson.SchemaNestingModeGroup:
		return value
	case mode == tfjson.SchemaNestingModeMap:
		return fields{"a": value}
	default:
		return []any{value}
	}
}

// visibleSecrets plants secrets in every type of a provider, and returns the places of those that redaction leaves.
func visibleSecrets(t *testing.T, dump []byte) (visible []string) {
	t.Helper()
	var parsed tfjson.ProviderSchemas
	stack.Must(t, json.Unmarshal(dump, &parsed))
	var p planter
	var all []fields
	for address, provider := range parsed.Schemas {
		for mode, schemas := range map[string]map[string]*tfjson.Schema{"managed": provider.ResourceSchemas, "data": provider.DataSourceSchemas} {
			for name, schema := range schemas {
				if attributes := p.block(name, schema.Block); attributes != nil {
					instance := fields{"schema_version": schema.Version, "attributes": attributes}
					all = append(all, fields{"mode": mode, "type": name, "name": "a", "provider": fmt.Sprintf("provider[%q]", address), "instances": []fields{instance}})
				}
			}
		}
	}
	state, err := json.Marshal(fields{"version": 4, "resources": all})
	stack.Must(t, err)
	schemas, err := jsonstate.ParseSchemas(dump)
	stack.Must(t, err)
	var out strings.Builder
	report, err := jsonstate.Render(t.Context(), &out, state, schemas, jsonstate.Options{Redact: true})
	stack.Must(t, err)
	// What does not fit its schema is hidden whatever its name is.
	if report.Fidelity != jsonstate.Exact || len(p.paths) < 100 {
		t.Fatalf("%d secrets were planted, and the fidelity is %s", len(p.paths), report.Fidelity)
	}
	for number, path := range p.paths {
		if strings.Contains(out.String(), madeUpSecret(number)) {
			visible = append(visible, path)
		}
	}
	t.Logf("%d of %d are visible", len(visible), len(p.paths))
	return visible
}

func TestUnmarkedSecretsOfRealProvidersAreHidden(t *testing.T) {
	if !*large {
		t.Skip("needs -large, and `scripts/install-tools schemas`")
	}
	t.Parallel()
	var visible []string
	for name, version := range map[string]string{"aws": "6.46.0", "azurerm": "4.74.0", "google": "7.33.0"} {
		visible = append(visible, visibleSecrets(t, initProject(t, name, version).Run("providers", "schema", "-json"))...)
	}
	for reason, pattern := range staysVisible {
		count := len(visible)
		if visible = slices.DeleteFunc(visible, regexp.MustCompile(`(?:^|[._])(?:`+pattern+`)$`).MatchString); len(visible) == count {
			t.Errorf("nothing is visible for the reason %q", reason)
		}
	}
	slices.Sort(visible)
	for _, path := range slices.Compact(visible) {
		t.Errorf("%s is visible", path)
	}
}
