package cluster

import (
	"context"
	"crypto/rand"
)

// Rights is what the operator's token is refused. With ACLs off, that is nothing.
type Rights struct {
	NoNodeRead bool
	// NoJobRead and NoEvaluate list namespaces.
	NoJobRead, NoEvaluate []string
}

// Rights tries the calls that need a token. It changes nothing, since the job that
// it names does not exist. With no token it only asks for the node's record.
func (c *Client) Rights(ctx context.Context, nodeID string, namespaces []string) (r Rights, err error) {
	route, absent := c.operator(), "statedoctor-probe-"+rand.Text()
	denied := func(failure error) bool {
		if failure != nil && !isDenied(failure) && !says(failure, "job not found") {
			err = failure
		}
		return isDenied(failure)
	}
	_, failure := route.node(ctx, nodeID)
	if r.NoNodeRead = denied(failure); c.options.Token == "" {
		return r, fromServer(err)
	}
	for _, namespace := range namespaces {
		if err != nil {
			break
		}
		if _, failure := route.job(ctx, namespace, absent); denied(failure) {
			r.NoJobRead = append(r.NoJobRead, namespace)
		}
		if denied(route.evaluateJob(ctx, namespace, absent, false)) {
			r.NoEvaluate = append(r.NoEvaluate, namespace)
		}
	}
	return r, fromServer(err)
}
