package settings

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/keelmq/keelmq/internal/config/document"
	"github.com/keelmq/keelmq/internal/node/peer"
)

// Subject is the subject under which a node tells its leader of an edited file. The handler is Keeper.Hear.
const Subject = "settings"

// proposal is the first line of the body, in JSON. The packed document follows it.
type proposal struct {
	Node   string `json:"node"`
	Base   uint64 `json:"base"`
	Digest []byte `json:"digest"`
}

func encodeProposal(nodeName string, base uint64, doc document.Document) []byte {
	digest := doc.Digest()
	line, _ := json.Marshal(proposal{nodeName, base, digest[:]}) // it has nothing that cannot be encoded
	return append(append(line, '\n'), doc.Pack()...)
}

// Hear applies the settings that a node has made from its file. Its error is a peer.Error, which says whether to try again.
func (k *Keeper) Hear(ctx context.Context, body []byte) error {
	line, packed, _ := bytes.Cut(body, []byte("\n"))
	var p proposal
	if json.Unmarshal(line, &p) != nil || len(p.Digest) != len(document.Digest{}) {
		return peer.Errorf(peer.Refused, "the leader cannot read the proposal")
	}
	doc, err := document.Unpack(packed, document.Digest(p.Digest))
	if err != nil {
		return peer.Errorf(peer.Refused, "the leader cannot read the proposed settings, which may have at most %d MiB", document.MaxBytes>>20)
	}
	// The leader's own file is what clients have had so far, so it becomes the first version.
	if now := k.current.Load(); now.version() == 0 && p.Node != k.file.nodeName && !now.Document.IsEmpty() {
		return peer.Errorf(peer.NotReady, "the leader is about to store its own file")
	}
	_, err = k.Apply(ctx, Change{Base: &p.Base, Document: doc, Actor: fileOf(p.Node)})
	if _, invalid := errors.AsType[InvalidError](err); invalid {
		return peer.Errorf(peer.Refused, "%v", err)
	} else if err != nil {
		return peer.Errorf(peer.NotReady, "%v", err)
	}
	return nil
}
