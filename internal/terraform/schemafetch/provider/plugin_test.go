//go:build unix

package provider

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const address = "registry.test/acme/thing"

// TestMain makes the test binary act as a provider when it is run as `BINARY serve KIND`.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	var err error
	switch kind := os.Args[2]; kind {
	case "hang":
		time.Sleep(time.Hour)
	case "v5":
		err = tf5server.Serve(address, func() tfprotov5.ProviderServer { return pluginV5{} })
	default:
		err = tf6server.Serve(address, func() tfprotov6.ProviderServer { return pluginV6{kind: kind} })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type pluginV5 struct{ tfprotov5.ProviderServer }

func (pluginV5) GetProviderSchema(context.Context, *tfprotov5.GetProviderSchemaRequest) (*tfprotov5.GetProviderSchemaResponse, error) {
	return &tfprotov5.GetProviderSchemaResponse{
		Diagnostics: []*tfprotov5.Diagnostic{{Severity: tfprotov5.DiagnosticSeverityWarning, Summary: "deprecated"}},
		ResourceSchemas: map[string]*tfprotov5.Schema{"thing_a": {Version: 2, Block: &tfprotov5.SchemaBlock{
			Attributes: []*tfprotov5.SchemaAttribute{
				{Name: "key", Type: tftypes.String, Sensitive: true},
				{Name: "once", Type: tftypes.Number, WriteOnly: true},
			},
			BlockTypes: []*tfprotov5.SchemaNestedBlock{{
				TypeName: "rule", Nesting: tfprotov5.SchemaNestedBlockNestingModeSet,
				Block: &tfprotov5.SchemaBlock{Attributes: []*tfprotov5.SchemaAttribute{{Name: "ports", Type: tftypes.List{ElementType: tftypes.Number}}}},
			}},
		}}},
		DataSourceSchemas: map[string]*tfprotov5.Schema{"thing_b": {Block: &tfprotov5.SchemaBlock{}}},
	}, nil
}

func (pluginV5) GetResourceIdentitySchemas(context.Context, *tfprotov5.GetResourceIdentitySchemasRequest) (*tfprotov5.GetResourceIdentitySchemasResponse, error) {
	return nil, status.Error(codes.Unimplemented, "this provider predates identities")
}

type pluginV6 struct {
	tfprotov6.ProviderServer
	kind string
}

func (p pluginV6) GetProviderSchema(context.Context, *tfprotov6.GetProviderSchemaRequest) (*tfprotov6.GetProviderSchemaResponse, error) {
	switch p.kind {
	case "diagnostic":
		return &tfprotov6.GetProviderSchemaResponse{
			Diagnostics: []*tfprotov6.Diagnostic{{Severity: tfprotov6.DiagnosticSeverityError, Summary: "no licence", Detail: "buy one"}},
		}, nil
	case "panic":
		panic("out of luck")
	}
	return &tfprotov6.GetProviderSchemaResponse{
		ResourceSchemas: map[string]*tfprotov6.Schema{"thing_a": {Block: &tfprotov6.SchemaBlock{Attributes: []*tfprotov6.SchemaAttribute{{
			Name: "users", NestedType: &tfprotov6.SchemaObject{
				Nesting:    tfprotov6.SchemaObjectNestingModeMap,
				Attributes: []*tfprotov6.SchemaAttribute{{Name: "once", Type: tftypes.Bool, WriteOnly: true}},
			},
		}}}}},
	}, nil
}

func (pluginV6) GetResourceIdentitySchemas(context.Context, *tfprotov6.GetResourceIdentitySchemasRequest) (*tfprotov6.GetResourceIdentitySchemasResponse, error) {
	return &tfprotov6.GetResourceIdentitySchemasResponse{IdentitySchemas: map[string]*tfprotov6.ResourceIdentitySchema{
		"thing_a": {Version: 1, IdentityAttributes: []*tfprotov6.ResourceIdentitySchemaAttribute{{Name: "id", Type: tftypes.String}}},
	}}, nil
}
