package secrets

// Rule is the reason why a value is hidden.
type Rule uint8

// The rules. docs/reference/redaction.md explains each under its name.
const (
	None Rule = iota
	Schema
	State
	Undescribed
	OtherSchema
	OtherVersion
	RemoteState
	RepeatedInput
	Copy
	EncodedCopy
	DocumentPart
	PrivateKey
	URLPassword
	SecretName
	Token
	KeyID
	SecretURL
	Authorization
	ConnectionKey
	Argument
	KubernetesSecret
	Limit
)

// String returns the name that reports use. The names are stable.
func (r Rule) String() string {
	return [...]string{
		Schema: "schema", State: "state", Undescribed: "undescribed", OtherSchema: "other_schema", OtherVersion: "other_version",
		RemoteState: "remote_state", RepeatedInput: "repeated_input", Copy: "copy", EncodedCopy: "encoded_copy", DocumentPart: "document_part",
		PrivateKey: "private_key", URLPassword: "url_password", SecretName: "secret_name", Limit: "limit",
		Token: "token", KeyID: "key_id", SecretURL: "secret_url", Authorization: "authorization", ConnectionKey: "connection_key",
		Argument: "argument", KubernetesSecret: "kubernetes_secret",
	}[r]
}
