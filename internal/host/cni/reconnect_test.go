package cni

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestAnInterruptedRepairSaysWhetherTheNetworkIsBack(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Reconnect(ctx, node.Reconnection{}); !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), "it is back") {
		t.Errorf("before the plugins ran: %v", err)
	}
	if err := Check(ctx, node.Reconnection{}); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "it is back") {
		t.Errorf("after they ran: %v", err)
	}
}
