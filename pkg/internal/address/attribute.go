package address

import (
	"strconv"
	"strings"
)

// AppendAttribute adds a name to a path of attributes: .name, or ["name"] if it is not an identifier.
func AppendAttribute(path []byte, name string) []byte {
	isIdentifier := name != "" && name[0] > '9' && strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == ""
	switch {
	case !isIdentifier:
		return append(strconv.AppendQuote(append(path, '['), name), ']')
	case len(path) > 0:
		return append(append(path, '.'), name...)
	default:
		return append(path, name...)
	}
}
