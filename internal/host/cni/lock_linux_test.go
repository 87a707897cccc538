package cni

import (
	"context"
	"os"
	"testing"
	"time"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestReleaseWaitsForTheLock(t *testing.T) {
	h := FakeHost(t)
	r := node.Reservation{Dir: h.Root, IP: ip("10.0.0.2"), Owner: IDA}
	Write(t, r.Path(), IDA)
	unlock, err := lockReservations(t.Context(), r.Dir)
	Must(t, err)
	defer unlock()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	WantError(t, files.ReleaseAll(ctx, []node.Reservation{r})[0], context.DeadlineExceeded)
	_, err = os.Stat(r.Path())
	Must(t, err)
}
