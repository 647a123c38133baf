package publish

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"github.com/statemill/statemill/internal/platform"
)

// maxCompared bounds the download of a state that may be someone else's.
const maxCompared = 4 << 30

// compare decides, under the lock, whether the version may follow the platform's current one. It
// is also how an attempt with an unknown outcome is resolved.
func (d *delivery) compare(ctx context.Context) error {
	current, hasState, err := d.client.Current(ctx, d.lock.workspace)
	if err != nil || !hasState {
		return err
	}
	v := d.parcel.Version
	digest, err := d.digestOf(ctx, current)
	switch {
	case err != nil:
		return err
	case digest == v.SHA256:
		// A paused worker may have begun a second copy. Only a newer version can free the lock from
		// that, so this is the one duplicate that is allowed.
		if d.lock.jammed && platform.About(d.lock.unlock(ctx), platform.TopicPending) {
			d.lock.jammed = false
			return nil
		}
		d.created = current
		if d.parcel.note == "" && !current.JSON.Offered() {
			d.parcel.note = "the platform already had this state, and shows no JSON state for it"
		}
		return errDelivered
	case d.last == nil:
		return stop(ReasonDiverged, "the platform already has state (%.64q, serial %d) that did not come from statemill. To start from it, run `statemill adopt %s`",
			current.ID, current.Serial, v.Workspace)
	case digest != d.last.SHA256:
		return stop(ReasonDiverged, "someone else wrote or rolled back on the platform: its current state is %.64q (serial %d), and statemill left %.64q (serial %d). "+
			"To take the platform's side, run `statemill adopt %s`", current.ID, current.Serial, d.last.PlatformID, d.last.Serial, v.Workspace)
	case v.Lineage != d.last.Lineage:
		return stop(ReasonLineage, "%s has another lineage than the platform's state. To go back to the platform's, run `statemill adopt %s`; to pass over this version, %s",
			v.ID, v.Workspace, skipCommand(v))
	case v.Serial <= d.last.Serial || d.parcel.draft.Serial <= current.Serial:
		return stop(ReasonSerial, "%s has serial %d, and the platform is at %d. To pass over this version, run %s", v.ID, v.Serial, current.Serial, skipCommand(v))
	}
	return nil
}

// digestOf returns the SHA-256 of a version's state, or "" if it cannot be ours. The platform tells
// neither checksum nor lineage, so a version with an unfamiliar ID has to be downloaded.
func (d *delivery) digestOf(ctx context.Context, v platform.Version) (string, error) {
	if d.last != nil && v.ID == d.last.PlatformID {
		return d.last.SHA256, nil
	}
	if v.Status != platform.Finalized {
		return "", nil // Its data has been deleted.
	}
	hash := sha256.New()
	body, err := d.client.Download(ctx, v.Raw, max(maxCompared, d.parcel.Size))
	if err == nil {
		defer body.Close()
		_, err = io.Copy(hash, body)
	}
	if errors.Is(err, platform.ErrTooLarge) {
		return "", nil
	}
	return hex.EncodeToString(hash.Sum(nil)), err
}
