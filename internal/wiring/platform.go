package wiring

import (
	"github.com/statemill/statemill/internal/platform"
)

// Platform is the settings for HCP Terraform or Terraform Enterprise.
type Platform struct {
	TFEAddress string `name:"tfe-address" env:"STATEMILL_TFE_ADDRESS,TFE_ADDRESS" placeholder:"URL" help:"The platform (default: HCP Terraform)."`
	TFEToken   string `name:"tfe-token" env:"STATEMILL_TFE_TOKEN,TFE_TOKEN" placeholder:"TOKEN" help:"A user or team token. With none, nothing calls the platform."`
}

// Connect returns a client that makes at most rate requests a second. With 0, the platform's own limit applies.
func (p Platform) Connect(rate float64) (*platform.Client, error) {
	return platform.New(platform.Config{Address: p.TFEAddress, Token: p.TFEToken, Rate: rate})
}
