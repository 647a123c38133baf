package server

import (
	"context"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/pkg/events"
)

// A notification has a run's message, and is otherwise a few hundred bytes.
const maxNotification = 1 << 20

// Hooks is what the route for run notifications needs.
type Hooks struct {
	// Secret is the key that signs notifications. With none, every notification is refused.
	Secret string
	// Notify records that a workspace may have new versions on the platform.
	Notify func(context.Context, events.Workspace) error
}

func (s *Server) backfillRoutes() []route {
	return []route{
		{"POST " + workspacePath + "/history", auth.Write, s.addHistory},
		{"GET " + workspacePath + "/known", auth.List, s.listKnown},
		{"POST /v1/hooks/platform", checksSignature, s.receiveNotification},
	}
}

func (s *Server) addHistory(x *call) error {
	source := api.Source{Kind: api.SourceKind(x.query("source")), ID: x.query("source_id")}
	if !slices.Contains([]api.SourceKind{api.FromPlatform, api.FromDir, api.FromBucket}, source.Kind) {
		return api.BadRequest("source must be platform, dir or bucket")
	}
	writtenAt, err := time.Parse(time.RFC3339, x.query("time"))
	if err != nil {
		return api.BadRequest("time must be when the state was written, such as 2021-03-04T05:06:07Z")
	}
	state, err := s.readState(x)
	if err != nil {
		return err
	}
	defer state.Close()
	// This may wait for its turn. The body was read first, so that a slow sender delays nobody else.
	result, err := s.Ingester.Backfill(x.ctx, api.PastVersion{
		Workspace: x.ws, ID: x.query("id"), Time: writtenAt, Source: source, RunID: x.query("run_id"), Pins: x.pins(),
	}, state)
	return x.reply(written(result, err))
}

func (s *Server) listKnown(x *call) error {
	return replyPage(x, s.Ingester.Known(x.ctx, x.ws, x.query("after")), func(k api.Known) string { return k.Position })
}

// receiveNotification uses only the workspace's name. What is new there is asked of the platform, so
// a notification that is replayed or out of order can do no harm.
func (s *Server) receiveNotification(x *call) error {
	body, err := x.readAll(maxNotification)
	if err != nil {
		return err
	}
	if !s.Hooks.verify(body, x.r.Header.Get("X-TFE-Notification-Signature")) {
		return api.Errorf(http.StatusUnauthorized, "bad_signature", "the signature is missing or wrong; the notification's token must be ingest's --hook-secret")
	}
	var notification struct {
		Org  string `json:"organization_name"`
		Name string `json:"workspace_name"`
	}
	if json.Unmarshal(body, &notification) != nil {
		return api.BadRequest("the body is not a run notification; choose the destination type Webhook")
	}
	if notification.Name == "" {
		return x.done(nil) // A verification names no workspace, and needs a success.
	}
	if x.ws, err = events.ParseWorkspace(notification.Org + "/" + notification.Name); err != nil {
		return api.BadRequest("%v", err)
	}
	return x.done(s.Hooks.Notify(x.ctx, x.ws))
}

func (h Hooks) verify(body []byte, signature string) bool {
	claimed, err := hex.DecodeString(signature)
	mac := hmac.New(sha512.New, []byte(h.Secret))
	mac.Write(body)
	return err == nil && h.Secret != "" && hmac.Equal(mac.Sum(nil), claimed)
}
