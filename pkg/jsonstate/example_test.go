package jsonstate_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/statemill/statemill/pkg/jsonstate"
)

func ExampleRender() {
	// From `terraform providers schema -json`.
	schemas, err := jsonstate.ParseSchemas([]byte(`{"provider_schemas": {"example.com/acme/db": {"resource_schemas": {
		"db_user": {"version": 0, "block": {"attributes": {
			"name": {"type": "string"}, "password": {"type": "string", "sensitive": true}}}}}}}}`))
	if err != nil {
		log.Fatal(err)
	}
	// From `terraform state pull`.
	state := []byte(`{"version": 4, "resources": [{"mode": "managed", "type": "db_user", "name": "app",
		"provider": "provider[\"example.com/acme/db\"]",
		"instances": [{"schema_version": 0, "attributes": {"name": "app", "password": "hunter2"}}]}]}`)

	report, err := jsonstate.Render(context.Background(), os.Stdout, state, schemas, jsonstate.Options{Redact: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Fidelity)
	// Output:
	// {"format_version":"1.0","values":{"root_module":{"resources":[{"address":"db_user.app","mode":"managed","type":"db_user","name":"app","provider_name":"example.com/acme/db","schema_version":0,"values":{"name":"app","password":null},"sensitive_values":{"password":true}}]}}}
	// exact
}

func ExampleError() {
	_, err := jsonstate.Render(context.Background(), io.Discard, []byte(`{"version": 5}`), nil, jsonstate.Options{})
	if refused, ok := errors.AsType[*jsonstate.Error](err); ok {
		fmt.Println(refused.Code)
	}
	// Output: newer_format
}
