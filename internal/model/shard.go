package model

// Shard is what the primary copy of one shard says of itself.
type Shard struct {
	// History changes when the shard is allocated empty, or from a stale copy.
	History string `json:"history"`
	// Last is the sequence number of its latest write, and Safe the highest that all of its copies have on disk.
	Last int64 `json:"last"`
	Safe int64 `json:"safe"`
	// Copy changes with each restart, relocation and promotion.
	Copy string `json:"copy"`
	// Reopened is set if this copy was read from its own disk, as after a restart.
	Reopened bool `json:"reopened,omitempty"`
	// Deletes counts those that this copy has carried out.
	Deletes int64 `json:"deletes,omitempty"`
}

// Shards are an index's, by number.
type Shards map[int]Shard
