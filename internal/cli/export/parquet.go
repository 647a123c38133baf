package export

import (
	"cmp"
	"io"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/parquet-go/parquet-go"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/query/inspect"
)

// parquetResource has the columns of the index's view resources, and its version's. Athena has no type for JSON, so that is text.
type parquetResource struct {
	Workspace       string    `parquet:"workspace,dict"`
	VersionID       string    `parquet:"version_id,dict"`
	Serial          uint64    `parquet:"serial"`
	Time            time.Time `parquet:"time,timestamp(microsecond)"`
	Address         string    `parquet:"address"`
	DeposedKey      string    `parquet:"deposed_key,optional"`
	Module          string    `parquet:"module,dict"`
	Mode            string    `parquet:"mode,dict"`
	Type            string    `parquet:"type,dict"`
	Name            string    `parquet:"name,dict"`
	Provider        string    `parquet:"provider,dict"`
	ID              string    `parquet:"id,optional"`
	ARN             string    `parquet:"arn,optional"`
	Attributes      string    `parquet:"attributes"`
	SensitiveValues string    `parquet:"sensitive_values"`
}

// rowGroupSize is how many bytes of attributes are held before they are written.
const rowGroupSize = 64 << 20

// writeResourceParquet writes a Parquet file with a row for each instance in a JSON state.
func writeResourceParquet(w io.Writer, v api.Version, doc io.Reader) error {
	out := parquet.NewGenericWriter[parquetResource](w, parquet.Compression(&parquet.Zstd), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain))
	held := 0
	err := eachInstance(jsontext.NewDecoder(doc, jsontext.AllowDuplicateNames(true)), func(text []byte) error {
		i := inspect.ParseInstance(text)
		if i.Values.Unset() {
			i.Values = nil
		}
		_, err := out.Write([]parquetResource{{
			Workspace: v.Workspace.String(), VersionID: v.ID, Serial: v.Serial, Time: v.Time,
			Address: i.Address, DeposedKey: i.DeposedKey, Module: inspect.ModuleOf(i.Address), Mode: i.Mode, Type: i.Type, Name: i.Name, Provider: i.Provider,
			ID: i.ID, ARN: i.ARN, Attributes: cmp.Or(string(i.Values), "{}"), SensitiveValues: string(inspect.OnlySensitive(i.Marks)),
		}})
		held += len(text)
		if err == nil && held > rowGroupSize {
			held, err = 0, out.Flush()
		}
		return err
	})
	if err != nil {
		return err
	}
	return out.Close()
}
