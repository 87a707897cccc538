package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/cluster/httpapi"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
)

var errSilent = httpapi.ErrSilent

// errNoLeader is a server's own word that it has no leader.
var errNoLeader = errors.New("reports no leader")

// IsRefusal reports whether something answered in a way that asking again will
// not change, as opposed to silence or a server's passing trouble.
func IsRefusal(err error) bool {
	if call, ok := errors.AsType[*callError](err); ok {
		return call.denied()
	}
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

// callError is a server's reason for failing an RPC. Its text reads on from an address.
type callError struct{ message string }

func (e *callError) Error() string {
	if e.denied() {
		return "refused the request: the node's credentials do not allow it, and the token is missing, unknown or lacks a permission"
	}
	return fmt.Sprintf("answered %.150q", e.message)
}

func (e *callError) denied() bool {
	return says(e, "Permission denied", "ACL token not found", "ACL token expired", "Unknown allocation", wrongSecret)
}

// wrongSecret is how a server refuses a secret that it compared with the node's record.
const wrongSecret = "node secret ID does not match"

// says reports whether err is a server's answer, by HTTP or RPC, that contains one of the phrases.
func says(err error, phrases ...string) bool {
	var message string
	if reply, ok := errors.AsType[*replyError](err); ok {
		message = reply.body
	} else if call, ok := errors.AsType[*callError](err); ok {
		message = call.message
	}
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

// errHidden is an allocation that exists, in a namespace that the token cannot read. From Nomad 2.0.1,
// one of another node pool is hidden from a node too.
var errHidden = errors.New("hides an allocation: the token lacks read-job in its namespace")

// isDenied reports whether other credentials might be given an answer.
func isDenied(err error) bool {
	call, ok := errors.AsType[*callError](err)
	return ok && call.denied() || replied(err, http.StatusForbidden, "") || errors.Is(err, errHidden)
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
func (c *httpRoute) explain(err error) error {
	if reply, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		return &replyError{reply.StatusCode(), without(reply.Body(), c.token)}
	}
	return httpapi.Explain(err)
}

// explainCall is explain for an RPC.
func explainCall(err error, args rpc.Args) error {
	if reason, ok := errors.AsType[rpc.ServerError](err); ok {
		return &callError{without(without(string(reason), args.AuthToken), args.SecretID)}
	}
	switch _, isTLS := errors.AsType[*rpc.TLSError](err); {
	case errors.Is(err, rpc.ErrHungUp):
		return fmt.Errorf("%w (%w)", errSilent, err)
	case isTLS, errors.Is(err, rpc.ErrNotRPC), errors.Is(err, rpc.ErrTooLarge), errors.Is(err, rpc.ErrBadReply):
		return err
	}
	return httpapi.Explain(err)
}

func without(text, secret string) string {
	if secret == "" {
		return text
	}
	return strings.ReplaceAll(text, secret, "[token]")
}

func fromServer(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the server %w", err)
}

// worse picks silence over any other failure, and any other over a denial. Of two alike it picks the first.
func worse(first, second error) error {
	weight := func(err error) int {
		const none, denied, other, silent = 0, 1, 2, 3
		switch {
		case err == nil:
			return none
		case isDenied(err):
			return denied
		case errors.Is(err, errSilent):
			return silent
		}
		return other
	}
	if weight(second) > weight(first) {
		return second
	}
	return first
}
