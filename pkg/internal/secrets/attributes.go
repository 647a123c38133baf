package secrets

import "strings"

// place is where an attribute means something else than its words say. An empty field matches anything.
type place struct {
	// typePrefix is the start of the resource type's name, and block is the name of the enclosing attribute or block.
	typePrefix, block string
	name              Name
}

var (
	isSecret   = []place{{name: NameOfSecret}}
	isOrdinary = []place{{name: OrdinaryName}}
	// In Amazon Cognito, these say whether a token's lifetime is in hours or in days.
	isUnit = []place{{block: "token_validity_units"}}
)

// attributePlaces corrects Classify for the attributes of real providers. The first place that matches decides.
var attributePlaces = map[string][]place{
	// These are secrets, though their words do not show it.
	"access_tokens": isSecret, "activation_code": isSecret, "auth_code": isSecret, "auth_string": isSecret, "authorization_code": isSecret,
	"base_32_string_seed": isSecret, "cak": isSecret, "datakey": isSecret, "jwt": isSecret, "kerberos_keytab": isSecret,
	"kerberos_keytab_base64": isSecret, "qr_code_png": isSecret, "sas_url": isSecret, "search_service_key": isSecret,
	"static_key_value": isSecret, "authorization_key_primary": isSecret, "authorization_key_secondary": isSecret,
	"configuration_protected_settings": {{name: NameOfSecretOrSetting}},
	"id":                               {{"aws_secretsmanager_random_password", "", NameOfSecret}},
	"primary_key":                      {{"azurerm_", "", NameOfSecret}},
	"secondary_key":                    {{"azurerm_", "", NameOfSecret}},
	"secrets":                          {{"azurerm_", "launch", NameOfSecretOrSetting}},
	"key":                              {{"google_", "md5_authentication_keys", NameOfSecret}, {"azurerm_", "query_keys", NameOfSecret}},
	"value": {
		{"aws_api_gateway_usage_plan_key", "", NameOfSecret}, {"aws_api_gateway_api_key", "", NameOfSecret}, {"aws_ivs_stream_key", "", NameOfSecret},
		{"azurerm_extended_", "authentication", NameOfSecret},
	},

	// These identify a request or a revision, or are published in DNS.
	"change_token": isOrdinary, "client_token": {{typePrefix: "aws_"}}, "creation_token": isOrdinary, "idempotency_token": isOrdinary,
	"lock_token": isOrdinary, "next_page_token": isOrdinary, "next_token": isOrdinary, "page_token": isOrdinary,
	"policy_update_token": isOrdinary, "update_token": isOrdinary, "version_token": isOrdinary, "view_version_token": isOrdinary,
	"dkim_tokens": isOrdinary, "domain_verification_token": isOrdinary, "validation_token": isOrdinary,
	"tokens":             {{block: "dkim_signing_attributes"}},
	"verification_token": {{typePrefix: "aws_"}},
	"token":              {{typePrefix: "google_site_verification_"}},

	// These name a secret that is stored elsewhere.
	"secret": {
		{typePrefix: "google_cloud_run_"}, {typePrefix: "google_cloudfunctions"}, {typePrefix: "google_secret_manager_"}, {block: "secret_ref"},
		{block: "secret_key_ref"}, {name: NameOfSecretOrSetting},
	},
	"credential":          {{block: "registry_credential"}},
	"storage_account_key": {{typePrefix: "azurerm_key_vault_managed_storage_account"}},

	// These are settings.
	"access_token": isUnit, "id_token": isUnit, "refresh_token": isUnit, "output_credentials": isOrdinary, "randomization_salt": isOrdinary,
	"connection_string": {{block: "pinecone_configuration"}, {typePrefix: "aws_workspaces_connection_alias"}},
	"encoded_key":       {{typePrefix: "aws_cloudfront_public_key"}},
	"pass":              {{block: "additional_unattend_config"}},
}

// Attribute is what the name of a schema's attribute says. It is worked out once, when the schema is loaded.
type Attribute struct {
	usual  Name
	places []place
}

// ClassifyAttribute reads the name of a schema's attribute. It returns nil for one that is ordinary everywhere.
func ClassifyAttribute(name string) *Attribute {
	usual, places := Classify(name), attributePlaces[name]
	switch {
	case strings.Contains(name, "connection_string") && !strings.HasSuffix(name, "s") && !strings.HasSuffix(name, "_name"):
		usual = NameOfSecretOrSetting
	case strings.HasSuffix(name, "encryption_key") && usual != OrdinaryName:
		usual = NameOfKeyOrItsID
	case usual == OrdinaryName && places == nil:
		return nil
	}
	return &Attribute{usual, places}
}

// In returns what the attribute's name says in a resource type. block is the enclosing attribute or block, if any. a may be nil.
func (a *Attribute) In(resourceType, block string) Name {
	if a == nil {
		return OrdinaryName
	}
	for _, p := range a.places {
		if (p.block == "" || p.block == block) && strings.HasPrefix(resourceType, p.typePrefix) {
			return p.name
		}
	}
	return a.usual
}
