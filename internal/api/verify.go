package api

import (
	"waldex/internal/model"
	"waldex/internal/verifier"
	"waldex/internal/verify"
)

// The calls that compare an index with Postgres. Their replies hold row data.
var (
	Verify       = Call[verifier.Request, verifier.Report]{path: "/v1/verify", repeatable: true}
	CancelVerify = Call[CancelVerifyRequest, CancelVerifyReply]{path: "/v1/verify/cancel", repeatable: true}
	Explain      = Call[ExplainRequest, verify.Explanation]{path: "/v1/explain", repeatable: true, reads: true}
)

// CancelVerifyRequest names an index, or none for all.
type CancelVerifyRequest struct {
	Index string `json:"index"`
}

// CancelVerifyReply counts the comparisons that were ended.
type CancelVerifyReply struct {
	Cancelled int64 `json:"cancelled"`
}

// ExplainRequest names one document.
type ExplainRequest struct {
	Index string           `json:"index"`
	ID    model.DocumentID `json:"id"`
}
