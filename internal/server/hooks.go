package server

import (
	"context"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/pkg/events"
)

// A notification has a run's message, and is otherwise a few hundred bytes.
const maxNotification = 1 << 20

// Hooks is what the routes for notifications need.
type Hooks struct {
	// Secret is the key that signs notifications. With none, every notification is refused.
	Secret string
	// Notify records that a workspace may have new versions on the platform.
	Notify func(context.Context, events.Workspace) error
	// PollBuckets brings the next poll forward. It is nil if no bucket is followed.
	PollBuckets func() error
}

// receiveBucketEvent takes nothing from the event, so it suits every cloud's format, and a false one can do no harm.
func (s *Server) receiveBucketEvent(x *call) error {
	if s.Hooks.PollBuckets == nil {
		return api.Errorf(http.StatusConflict, "not_following", "this server follows no bucket; start it with --watch-bucket")
	}
	if x.r.Header.Get("Aeg-Event-Type") == "SubscriptionValidation" {
		return answerEventGrid(x)
	}
	return x.done(s.Hooks.PollBuckets())
}

// answerEventGrid repeats the code with which Azure's Event Grid checks a new subscription.
func answerEventGrid(x *call) error {
	type check struct {
		Data struct {
			Code string `json:"validationCode"`
		} `json:"data"`
	}
	checks, err := readJSON(x, maxNotification, "the body is not Event Grid's validation event", func(checks []check) bool { return len(checks) == 1 })
	if err != nil {
		return err
	}
	return x.reply(map[string]string{"validationResponse": checks[0].Data.Code}, nil)
}

// receiveNotification uses only the workspace's name. What is new there is asked of the platform, so
// a notification that is replayed or out of order can do no harm.
func (s *Server) receiveNotification(x *call) error {
	body, err := readBody(x, maxNotification, io.ReadAll)
	if err != nil {
		return err
	}
	if !s.Hooks.verify(body, x.r.Header.Get("X-TFE-Notification-Signature")) {
		return api.Errorf(http.StatusUnauthorized, "bad_signature", "the signature is missing or wrong; the notification's token must be ingest's --hook-secret")
	}
	var notification struct {
		Org    string                     `json:"organization_name"`
		Name   string                     `json:"workspace_name"`
		Causes []struct{ Trigger string } `json:"notifications"`
	}
	if json.Unmarshal(body, &notification) != nil {
		return api.BadRequest("the body is not a run notification; choose the destination type Webhook")
	}
	switch {
	case notification.Name != "":
	case len(notification.Causes) == 1 && notification.Causes[0].Trigger == "verification":
		return x.done(nil)
	default:
		return api.BadRequest("the notification has no workspace_name, so there is nothing to load; send only run events, or poll with --watch")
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
