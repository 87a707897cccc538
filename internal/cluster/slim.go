package cluster

import (
	"slices"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/node"
)

// slimAlloc is a wireAlloc in a list. Each comes with its whole job, so all
// that is not needed of that job is dropped before the next one is decoded.
type slimAlloc struct{ wireAlloc wireAlloc }

// CodecDecodeSelf implements codec.Selfer.
func (s *slimAlloc) CodecDecodeSelf(d *codec.Decoder) {
	w := &s.wireAlloc
	var sent codec.Raw
	d.MustDecode(&sent)
	codec.NewDecoderBytes(sent, rpc.Handle).MustDecode(w)
	w.keepSent(sent)
	if w.Job == nil {
		return
	}
	w.Job.TaskGroups = slices.Clone(slices.DeleteFunc(w.Job.TaskGroups, func(g wireGroup) bool { return g.Name != w.TaskGroup }))
	for _, group := range w.Job.TaskGroups {
		for i := range group.Tasks {
			task := &group.Tasks[i]
			task.templatesAskNomad, task.Templates = slices.ContainsFunc(task.Templates, wireTemplate.asksNomad), nil
		}
	}
}

// maxSentBytes bounds what is kept of each allocation in a list, beside its wireAlloc.
const maxSentBytes = 1 << 20

// keepSent keeps the encoded allocation if it may be running, and is not too large.
func (w *wireAlloc) keepSent(sent []byte) {
	if status := (node.ServerAlloc{ClientStatus: w.ClientStatus}); !status.Finished() && len(sent) <= maxSentBytes {
		w.sent = sent
	}
}

// CodecEncodeSelf implements codec.Selfer.
func (s *slimAlloc) CodecEncodeSelf(e *codec.Encoder) { e.MustEncode(&s.wireAlloc) }
