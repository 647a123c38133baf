package display

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/printable"
)

// Output writes an output's value as an expression or, with raw, a string, number or boolean as it is.
func Output(name string, output api.Output, raw bool) (string, error) {
	value, err := decodeOutput(name, output)
	switch {
	case err != nil:
		return "", err
	case !raw:
		return formatValue(value, "") + "\n", nil
	}
	text, err := convert.Convert(value, cty.String)
	if err != nil || text.IsNull() {
		return "", fmt.Errorf("the output %.80q is null or not a string, number or boolean, so --raw cannot print it; use --json", name)
	}
	return text.AsString(), nil
}

// decodeOutput does not return cty's error, which could quote the value.
func decodeOutput(name string, output api.Output) (cty.Value, error) {
	if typ, err := ctyjson.UnmarshalType(output.Type); err == nil {
		if value, err := ctyjson.Unmarshal(output.Value, typ); err == nil {
			return value, nil
		}
	}
	return cty.NilVal, fmt.Errorf("the value of the output %.80q is not of its type; --json prints it as stored", name)
}

// formatValue writes a value as an expression that gives its type too. indent is that of its first line.
func formatValue(v cty.Value, indent string) string {
	typ := v.Type()
	switch {
	case v.IsNull():
		return formatNull(typ)
	case typ == cty.String:
		return formatString(v.AsString(), indent)
	case typ == cty.Number:
		return v.AsBigFloat().Text('f', -1)
	case typ == cty.Bool:
		return strconv.FormatBool(v.True())
	}
	keyed, inner := typ.IsObjectType() || typ.IsMapType(), indent+"  "
	var body strings.Builder
	for key, element := range v.Elements() {
		if keyed {
			fmt.Fprintf(&body, "\n%s%s = %s", inner, formatString(key.AsString(), inner), formatValue(element, inner))
		} else {
			fmt.Fprintf(&body, "\n%s%s,", inner, formatValue(element, inner))
		}
	}
	if body.Len() > 0 {
		body.WriteString("\n" + indent)
	}
	text := "[" + body.String() + "]"
	if keyed {
		text = "{" + body.String() + "}"
	}
	if typ.IsCollectionType() {
		return conversionOf(typ) + "(" + text + ")"
	}
	return text
}

// conversionOf names the function that gives a primitive or a collection its type.
func conversionOf(typ cty.Type) string {
	kind, _, _ := strings.Cut(typ.FriendlyName(), " ")
	return "to" + kind
}

func formatNull(typ cty.Type) string {
	switch {
	case typ == cty.DynamicPseudoType:
		return "null"
	case typ.IsPrimitiveType():
		return conversionOf(typ) + "(null)"
	case typ.IsCollectionType():
		return fmt.Sprintf("%s(null) /* of %s */", conversionOf(typ), typ.ElementType().FriendlyName())
	default:
		return fmt.Sprintf("null /* %s */", typ.FriendlyName())
	}
}

// formatString writes text of several lines as a heredoc. Unlike Terraform, it escapes the characters there that a terminal would act on.
func formatString(text, indent string) string {
	lines := strings.Split(text, "\n")
	if len(lines) == 1 {
		return strconv.Quote(text)
	}
	ends := map[string]bool{}
	for n, line := range lines {
		ends[strings.TrimSpace(line)] = true
		cells := strings.Split(line, "\t")
		for n, cell := range cells {
			cells[n] = printable.Escape(cell)
		}
		lines[n] = indent + strings.Join(cells, "\t")
	}
	opener, end := "<<", "EOT"
	if indent != "" {
		opener = "<<-"
	}
	for ends[end] {
		end += "_"
	}
	return opener + end + "\n" + strings.Join(lines, "\n") + "\n" + indent + end
}
