package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// errSilent marks a request that got no answer of any kind.
var errSilent = errors.New("does not answer")

// IsRefusal reports whether something answered in a way that asking again will
// not change, as opposed to silence or a server's passing trouble.
func IsRefusal(err error) bool {
	reply, ok := errors.AsType[*replyError](err)
	return !errors.Is(err, errSilent) && (!ok || reply.status < http.StatusInternalServerError)
}

// replyError is an answer other than 200. Its text reads on from an address.
type replyError struct {
	status int
	body   string
}

func (e *replyError) Error() string {
	if e.status == http.StatusForbidden {
		return "answered 403: the token is missing, unknown or lacks a permission"
	}
	// A proxy's page is long, and may repeat the request.
	if len(e.body) > 100 || strings.ContainsAny(e.body, "<\n") || e.body == "" {
		return fmt.Sprintf("answered %d", e.status)
	}
	return fmt.Sprintf("answered %d %q", e.status, e.body)
}

// replied reports whether err is an answer with this status that contains phrase.
func replied(err error, status int, phrase string) bool {
	e, ok := errors.AsType[*replyError](err)
	return ok && e.status == status && strings.Contains(e.body, phrase)
}

// notFound reports whether err is Nomad's own 404 for this kind of object. A
// proxy's 404 has other words.
func notFound(err error, kind string) bool {
	e, ok := errors.AsType[*replyError](err)
	return ok && e.status == http.StatusNotFound && e.body == kind+" not found"
}

// explain turns the API library's errors into short ones that hold no secret.
func (c *Client) explain(err error) error {
	if reply, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		body := reply.Body()
		if c.token != "" {
			body = strings.ReplaceAll(body, c.token, "[token]")
		}
		return &replyError{reply.StatusCode(), body}
	}
	return explainTransport(err)
}

func explainTransport(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w in time", errSilent)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		cause := op.Err
		if call, ok := errors.AsType[*os.SyscallError](cause); ok {
			cause = call.Err
		}
		return fmt.Errorf("%w (%w)", errSilent, cause)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return fmt.Errorf("cannot be used: %w", err)
}
