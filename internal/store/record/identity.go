package record

import (
	"encoding/json"
	"time"
)

// encryptedFormat is that of an encrypted store's Identity, and of nothing else. It stops a release
// that does not know of keys, which would write plain text.
const encryptedFormat = 2

// Identity describes a blob store as a whole.
type Identity struct {
	// ID ties the store to its ledger.
	ID string `json:"id"`
	// Key names the key that new blobs are encrypted with. It is empty if the store is not encrypted.
	Key string `json:"key,omitempty"`
}

// Encode returns the identity as a record.
func (i Identity) Encode() ([]byte, error) {
	if i.Key == "" {
		return Encode(i)
	}
	text, err := json.Marshal(i)
	return envelope(encryptedFormat, text, time.Time{}), err
}

// DecodeIdentity is the inverse of Identity.Encode.
func DecodeIdentity(data []byte) (Identity, error) {
	if identity, _, err := decode[Identity](data, encryptedFormat); err == nil && identity.Key != "" {
		return identity, nil
	}
	return Decode[Identity](data)
}
