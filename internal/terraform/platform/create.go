package platform

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"strings"

	tfe "github.com/hashicorp/go-tfe"
	"github.com/hashicorp/jsonapi"
)

const createAction = "create the state version"

// Draft is a state version to create.
type Draft struct {
	Serial  int64
	Lineage string
	// MD5 is the raw state's, in hex.
	MD5 string
	// RunID may be empty.
	RunID string
	// Outputs is the JSON state's values.outputs, or nil.
	Outputs []byte
	Raw     Content
	// JSON is the JSON state, or nil.
	JSON *Content
}

// Create creates a version in a workspace that this token has locked. It never forces.
//
// If the result offers RawUpload, the caller must upload the content. Otherwise the platform is an
// Enterprise release that takes content inline, and has it already.
func (c *Client) Create(ctx context.Context, workspaceID string, d Draft) (Version, error) {
	path := workspacePath(workspaceID, "state-versions")
	if !c.inline.Load() {
		v, err := c.versionCall(ctx, createAction, http.MethodPost, path, d.options())
		if err == nil && !v.RawUpload.Offered() {
			return v, &Error{Action: createAction, cause: errNoLink}
		}
		if !IsAbout(err, TopicInline) {
			return v, err
		}
		c.inline.Store(true)
	}
	body, err := d.inlineBody()
	if err != nil {
		return Version{}, err
	}
	v, err := c.versionCall(ctx, createAction, http.MethodPost, path, body)
	v.RawUpload, v.JSONUpload = Link{}, Link{}
	return v, err
}

func (d Draft) options() *tfe.StateVersionCreateOptions {
	options := &tfe.StateVersionCreateOptions{Serial: &d.Serial, MD5: &d.MD5, Lineage: &d.Lineage}
	if d.Outputs != nil {
		options.JSONStateOutputs = new(base64.StdEncoding.EncodeToString(d.Outputs))
	}
	if d.RunID != "" {
		options.Run = &tfe.Run{ID: d.RunID}
	}
	return options
}

// inlineBody returns the usual request with the content spliced in among its attributes.
func (d Draft) inlineBody() (Content, error) {
	var envelope strings.Builder
	if err := jsonapi.MarshalPayloadWithoutIncluded(&envelope, d.options()); err != nil {
		return Content{}, err
	}
	// Inside a string the quotes would be escaped, so only the real key can match.
	const attributes = `"attributes":{`
	head, tail, _ := strings.Cut(envelope.String(), attributes)

	parts := []inlinePart{{before: head + attributes + `"state":"`, content: d.Raw}}
	if d.JSON != nil {
		parts = append(parts, inlinePart{before: `","json-state":"`, content: *d.JSON})
	}
	tail = `",` + tail
	size := int64(len(tail))
	for _, part := range parts {
		size += int64(len(part.before)) + (part.content.Size+2)/3*4
	}
	return Content{Size: size, Open: func() (io.ReadCloser, error) {
		r, w := io.Pipe() // Closing r stops the writer.
		go func() { w.CloseWithError(writeInline(w, parts, tail)) }()
		return r, nil
	}}, nil
}

// inlinePart is content that is sent in base64, after some JSON text.
type inlinePart struct {
	before  string
	content Content
}

func writeInline(w io.Writer, parts []inlinePart, tail string) error {
	out := bufio.NewWriterSize(w, 32<<10) // Flush returns the error of any write.
	for _, part := range parts {
		_, _ = out.WriteString(part.before)
		encoder := base64.NewEncoder(base64.StdEncoding, out)
		err := part.content.Read(func(r io.Reader) error {
			_, err := io.Copy(encoder, r)
			return err
		})
		if err := cmp.Or(err, encoder.Close()); err != nil {
			return err
		}
	}
	_, _ = out.WriteString(tail)
	return out.Flush()
}
