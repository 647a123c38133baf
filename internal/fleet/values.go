package fleet

import (
	"fmt"
	"math/rand/v2"
	"strconv"
)

// values makes what a template's placeholders stand for, one instance at a time.
type values struct {
	state        State
	random       *rand.PCG
	service      int
	number, key  int
	timesChanged uint64
}

// start moves on to the instance with a number in the state, and a key in its resource.
func (v *values) start(number, key int) {
	const changesPerSerial = 3
	period := uint64(v.state.Instances+changesPerSerial-1) / changesPerSerial
	v.number, v.key, v.timesChanged = number, key, (v.state.Serial+uint64(number))/period
}

// append adds a placeholder's value. It depends on the name, and on no more than its scope, so
// that an ID is the same wherever it is mentioned.
func (v *values) append(out []byte, name string) []byte {
	switch name {
	case "key":
		return strconv.AppendInt(out, int64(v.key), 10)
	case "zone":
		return append(append(out, "eu-west-1"...), "abc"[v.key%3])
	case "net":
		return fmt.Appendf(out, "10.%d", v.service%256)
	case "account":
		v.seed(name, v.service/20, 0)
		return strconv.AppendUint(out, 1e11+v.random.Uint64()%9e11, 10)
	case "service":
		v.seed(name, v.service, 0)
		return fmt.Appendf(out, "%s-%s-%d", v.word(), v.word(), v.service)
	case "team":
		v.seed(name, v.service, 0)
		return append(out, v.word()...)
	case "vpc", "group", "subnet", "image":
		v.seed(name, v.service, 0)
		return v.hex(out, 17)
	case "kms":
		v.seed(name, v.service, 0)
		return v.uuid(out)
	case "id", "id2", "id3":
		v.seed(name, v.number, 0)
		return v.hex(out, 17)
	case "word":
		v.seed(name, v.number, 0)
		return append(out, v.word()...)
	case "host":
		v.seed(name, v.number, 0)
		return strconv.AppendUint(out, 4+v.random.Uint64()%250, 10)
	case "time":
		v.seed(name, v.number, 0)
		n := v.random.Uint64()
		return fmt.Appendf(out, "2025-%02d-%02dT%02d:%02d:%02dZ", 1+n%12, 1+n>>8%28, n>>16%24, n>>24%60, n>>32%60)
	case "release":
		v.seed(name, v.number, v.timesChanged)
		return v.hex(out, 12)
	case "secret", "digest":
		v.seed(name, v.number, v.timesChanged)
		return v.text(out, 43, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789")
	}
	panic("fleet: no placeholder is called " + name)
}

func (v *values) seed(name string, scope int, revision uint64) {
	mixed := uint64(scope)
	for _, c := range []byte(name) {
		mixed = mixed*0x9e3779b97f4a7c15 + uint64(c)
	}
	v.random.Seed(v.state.Seed+revision<<32, mixed)
}

func (v *values) word() string {
	words := [...]string{
		"billing", "search", "checkout", "catalog", "identity", "media", "orders", "ledger",
		"gateway", "reports", "mailer", "pricing", "stock", "routing", "support", "events",
	}
	return words[v.random.Uint64()%uint64(len(words))]
}

func (v *values) text(out []byte, length int, alphabet string) []byte {
	for range length {
		out = append(out, alphabet[v.random.Uint64()%uint64(len(alphabet))])
	}
	return out
}

func (v *values) hex(out []byte, length int) []byte { return v.text(out, length, "0123456789abcdef") }

func (v *values) uuid(out []byte) []byte {
	out = v.hex(out, 8)
	for _, length := range []int{4, 4, 4, 12} {
		out = v.hex(append(out, '-'), length)
	}
	return out
}
