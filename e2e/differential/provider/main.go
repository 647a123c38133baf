//go:build e2e

// Command provider is a Terraform provider with no behaviour. It serves the schemas of the one
// provider in the `terraform providers schema -json` dump that TEST_PROVIDER_SCHEMA names.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/zclconf/go-cty/cty"
)

func main() {
	data, err := os.ReadFile(os.Getenv("TEST_PROVIDER_SCHEMA"))
	must(err)
	var dump tfjson.ProviderSchemas
	must(json.Unmarshal(data, &dump))
	for address, schemas := range dump.Schemas {
		must(tf6server.Serve(address, func() tfprotov6.ProviderServer { return &server{schemas: schemas} }))
		return
	}
	log.Fatal("the dump has no provider")
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// server answers the calls that `terraform show` makes, and no others.
type server struct {
	tfprotov6.ProviderServer
	schemas *tfjson.ProviderSchema
}

func (s *server) GetProviderSchema(context.Context, *tfprotov6.GetProviderSchemaRequest) (*tfprotov6.GetProviderSchemaResponse, error) {
	return &tfprotov6.GetProviderSchemaResponse{
		Provider:          &tfprotov6.Schema{Block: &tfprotov6.SchemaBlock{}},
		ResourceSchemas:   schemas(s.schemas.ResourceSchemas),
		DataSourceSchemas: schemas(s.schemas.DataSourceSchemas),
	}, nil
}

func (s *server) GetResourceIdentitySchemas(context.Context, *tfprotov6.GetResourceIdentitySchemasRequest) (*tfprotov6.GetResourceIdentitySchemasResponse, error) {
	identities := map[string]*tfprotov6.ResourceIdentitySchema{}
	for typeName, from := range s.schemas.ResourceIdentitySchemas {
		to := &tfprotov6.ResourceIdentitySchema{Version: int64(from.Version)}
		for name, attribute := range from.Attributes {
			to.IdentityAttributes = append(to.IdentityAttributes, &tfprotov6.ResourceIdentitySchemaAttribute{
				Name: name, Type: wireType(attribute.IdentityType), OptionalForImport: true,
			})
		}
		identities[typeName] = to
	}
	return &tfprotov6.GetResourceIdentitySchemasResponse{IdentitySchemas: identities}, nil
}

func schemas(from map[string]*tfjson.Schema) map[string]*tfprotov6.Schema {
	to := map[string]*tfprotov6.Schema{}
	for name, schema := range from {
		to[name] = &tfprotov6.Schema{Version: int64(schema.Version), Block: block(schema.Block)}
	}
	return to
}

// nestingModes lists the modes by their numbers in the protocol, which blocks and attributes share.
var nestingModes = []tfjson.SchemaNestingMode{"invalid", "single", "list", "set", "map", "group"}

func block(from *tfjson.SchemaBlock) *tfprotov6.SchemaBlock {
	to := &tfprotov6.SchemaBlock{Attributes: attributes(from.Attributes)}
	for name, nested := range from.NestedBlocks {
		mode := tfprotov6.SchemaNestedBlockNestingMode(slices.Index(nestingModes, nested.NestingMode))
		to.BlockTypes = append(to.BlockTypes, &tfprotov6.SchemaNestedBlock{TypeName: name, Nesting: mode, Block: block(nested.Block)})
	}
	return to
}

func attributes(from map[string]*tfjson.SchemaAttribute) []*tfprotov6.SchemaAttribute {
	var all []*tfprotov6.SchemaAttribute
	for name, attribute := range from {
		to := &tfprotov6.SchemaAttribute{Name: name, Optional: true, Sensitive: attribute.Sensitive, WriteOnly: attribute.WriteOnly}
		if nested := attribute.AttributeNestedType; nested != nil {
			mode := tfprotov6.SchemaObjectNestingMode(slices.Index(nestingModes, nested.NestingMode))
			to.NestedType = &tfprotov6.SchemaObject{Nesting: mode, Attributes: attributes(nested.Attributes)}
		} else {
			to.Type = wireType(attribute.AttributeType)
		}
		all = append(all, to)
	}
	return all
}

func wireType(t cty.Type) tftypes.Type {
	text, err := t.MarshalJSON()
	must(err)
	parsed, err := tftypes.ParseJSONType(text) //nolint:staticcheck // The library has no other way to read a type.
	must(err)
	return parsed
}
