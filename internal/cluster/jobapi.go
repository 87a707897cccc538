package cluster

import (
	"context"
	"fmt"
	"io"
	"net/url"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/text"
)

// JobAPI runs a job of statedoctor's own, as the nomad CLI would: at one HTTP
// address, with the operator's token, and never with a node's credentials.
type JobAPI struct {
	route     *httpRoute
	namespace string
}

// JobAPI returns the API at Address, or else that of the local agent.
func (o *Caller) JobAPI(namespace string) (*JobAPI, error) {
	e := endpoint{address: o.Address}
	if o.Address == "" {
		e = o.localEndpoint()
	}
	route, err := o.newHTTPRoute(e)
	return &JobAPI{route, namespace}, err
}

// IsDenied reports whether a request of a JobAPI failed for want of a permission.
// A server that relays a client's logs gives that refusal the status 500.
func IsDenied(err error) bool { return isDenied(err) || says(err, "Permission denied") }

func (j *JobAPI) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %w", j.route.address, err)
}

// Nodes lists every client.
func (j *JobAPI) Nodes(ctx context.Context) ([]api.NodeListStub, error) {
	nodes, err := allPages(func(next string) ([]api.NodeListStub, string, error) {
		return getPage[api.NodeListStub](ctx, j.route, "/v1/nodes", url.Values{}, next)
	})
	return nodes, j.named(err)
}

// Parse has the agent read a job's HCL, with the defaults of its variables.
func (j *JobAPI) Parse(ctx context.Context, hcl string) (*api.Job, error) {
	var job api.Job
	err := j.route.write(ctx, j.namespace, func(w *api.WriteOptions) error {
		_, err := j.route.api.Raw().Write("/v1/jobs/parse", api.JobsParseRequest{JobHCL: hcl}, &job, w)
		return err
	})
	return &job, j.named(err)
}

// Register submits a job, and returns the ID of its evaluation.
func (j *JobAPI) Register(ctx context.Context, job *api.Job) (evalID string, err error) {
	job.Namespace = &j.namespace
	err = j.route.write(ctx, j.namespace, func(w *api.WriteOptions) error {
		reply, _, err := j.route.api.Jobs().Register(job, w)
		if err == nil {
			evalID = reply.EvalID
		}
		return err
	})
	return evalID, j.named(err)
}

// Stop stops a job, and with purge has the servers forget it. A job that does not exist is no error.
func (j *JobAPI) Stop(ctx context.Context, jobID string, purge bool) error {
	return j.named(j.route.write(ctx, j.namespace, func(w *api.WriteOptions) error {
		_, _, err := j.route.api.Jobs().Deregister(jobID, purge, w)
		return err
	}))
}

// Evaluation reads one evaluation.
func (j *JobAPI) Evaluation(ctx context.Context, id string) (*api.Evaluation, error) {
	eval, err := get[api.Evaluation](ctx, j.route, "/v1/evaluation/"+url.PathEscape(id), inNamespace(j.namespace))
	return &eval, j.named(err)
}

// Allocations lists those of a job.
func (j *JobAPI) Allocations(ctx context.Context, jobID string) ([]api.AllocationListStub, error) {
	allocs, err := get[[]api.AllocationListStub](ctx, j.route, "/v1/job/"+url.PathEscape(jobID)+"/allocations", inNamespace(j.namespace))
	return allocs, j.named(err)
}

// Log returns up to 64 MiB of what a task has written so far to its "stdout" or "stderr".
// The servers relay it, so the caller need not be able to reach the client.
func (j *JobAPI) Log(ctx context.Context, allocID, task, stream string) ([]byte, error) {
	params := url.Values{"namespace": {j.namespace}, "task": {task}, "type": {stream}, "origin": {"start"}, "plain": {"true"}}
	var log []byte
	_, err := j.route.read(ctx, "/v1/client/fs/logs/"+url.PathEscape(allocID), params, maxReplyBytes, func(body io.Reader) (err error) {
		log, err = io.ReadAll(body)
		return err
	})
	return log, j.named(err)
}

// PurgeCommand is the command with which an operator removes a job.
func (j *JobAPI) PurgeCommand(jobID string) string {
	return text.Command("nomad", "job", "stop", "-purge", "-namespace="+j.namespace, jobID)
}
