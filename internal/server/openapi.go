package server

import (
	_ "embed"
	"io"
)

// openAPI is written by `make golden`, from the table in openapi_test.go and the types of package api.
//
//go:embed openapi.json
var openAPI string

func getOpenAPI(x *call) error {
	_, err := io.WriteString(x, openAPI)
	return err
}
