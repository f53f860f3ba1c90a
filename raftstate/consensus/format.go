package consensus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"waldex/internal/model"
)

// reads is the newest format that a member can follow. The first release did not say.
func (c memberInfo) reads() model.Format { return cmp.Or(c.Reads, c.Format) }

func formatMismatch(older, newer memberInfo) *model.Problem {
	return &model.Problem{
		Code: "format_mismatch",
		Message: fmt.Sprintf("member %s (waldex %s, format %d) cannot read format %d of member %s (waldex %s)",
			older.Name, older.Version, older.reads(), newer.Format, newer.Name, newer.Version),
		Fix: fmt.Sprintf("upgrade waldex on member %s", older.Name),
	}
}

// Behind asks every member, and lists those that do not answer that they read a format.
func (t *Term) Behind(ctx context.Context, format model.Format) []string {
	peers := t.replica.node.poll(ctx, 0).peers
	names := slices.Sorted(maps.Keys(t.replica.servers().byName()))
	return slices.DeleteFunc(names, func(name string) bool { return peers[name].err == nil && peers[name].reads() >= format })
}

// recordFormat warns older releases off the directory, as soon as the store has a
// format that they cannot read.
func (s *store) recordFormat() error {
	format := s.machine.Format()
	if format <= s.dir.identity().Format {
		return nil
	}
	return s.dir.update(func(id *identity) { id.Format = format })
}
