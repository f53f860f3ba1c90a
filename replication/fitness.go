package replication

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"waldex/internal/model"
)

// Values of relreplident and attgenerated.
const (
	identityDefault = "d"
	identityNothing = "n"
	identityFull    = "f"
	identityIndex   = "i"

	generatedStored  = "s"
	generatedVirtual = "v"
)

// firstUserOID is the lowest OID of an object that initdb did not make.
const firstUserOID = 16384

var kindNames = map[string]string{"v": "a view", "m": "a materialized view", "f": "a foreign table", "S": "a sequence"}

// unfit is why the table cannot be followed or safely published, or nil.
func (r *relation) unfit(p *publication) *model.Problem {
	return cmp.Or(r.unfitKind(), r.unfitKey(), r.unfitPartitions(), r.unfitGenerated(p), r.unfitAccess())
}

func (r *relation) unfitKind() *model.Problem {
	switch {
	case r.Kind != "r" && r.Kind != "p":
		return newProblem("not_a_table", "Name a table. To index a view, select from it with query: and list its tables under watch:.",
			"%s is %s, so its changes are not in the WAL", r.SQLName, cmp.Or(kindNames[r.Kind], "not a table"))
	case r.OID < firstUserOID:
		return newProblem("not_a_table", "Name one of the application's tables.", "%s is a system table, which cannot be published", r.SQLName)
	case r.Persistence != "p":
		return r.unlogged()
	case r.PartitionOf != "":
		return newProblem("table_is_partition", "Name "+r.PartitionOf+" instead, and choose its rows with where:.",
			"%s is a partition of %s", r.SQLName, r.PartitionOf)
	case r.Inherited:
		return newProblem("table_inherited", "Name each child table, or move to declarative partitioning.",
			"other tables inherit from %s, and their changes are not streamed as its own", r.SQLName)
	}
	return nil
}

func (r *relation) unlogged() *model.Problem {
	return newProblem("table_unlogged", "ALTER TABLE "+r.SQLName+" SET LOGGED;", "%s is unlogged, so its changes are not in the WAL", r.SQLName)
}

func (r *relation) unfitKey() *model.Problem {
	alter := "ALTER TABLE " + r.SQLName
	identity, primary := r.identity(), r.primaryKey()
	switch {
	case primary.Immediate && (r.ReplicaIdentity == identityNothing || identity.Columns == nil):
		return newProblem("replica_identity", alter+" REPLICA IDENTITY DEFAULT;",
			"%s has no replica identity, so publishing it would make its updates and deletes fail", r.SQLName)
	case identity.Columns == nil:
		return r.unfitWithoutKey()
	case !identity.Immediate:
		index := quote(r.Name[:min(len(r.Name), maxName-9)] + "_identity")
		return newProblem("deferrable_key",
			fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s (%s); %s REPLICA IDENTITY USING INDEX %[1]s; -- keys can then not be swapped in one statement",
				strings.ToValidUTF8(index, ""), r.SQLName, r.columnList(identity.Columns), alter),
			"the primary key of %s is deferrable, so two rows may share it within a transaction", r.SQLName)
	}
	return nil
}

// unfitWithoutKey advises FULL before USING INDEX: when a migration drops that index, as
// Prisma's does for a primary key, the table's updates fail.
func (r *relation) unfitWithoutKey() *model.Problem {
	alter, candidate := "ALTER TABLE "+r.SQLName, r.candidateKey()
	addKey := alter + " ADD PRIMARY KEY (" + cmp.Or(r.columnList(candidate.Columns), "<columns>") + ");"
	if r.ReplicaIdentity != identityDefault && r.ReplicaIdentity != identityFull || r.Kind == "p" && r.ReplicaIdentity == identityFull {
		addKey += " " + alter + " REPLICA IDENTITY DEFAULT;"
	}
	virtual := slices.ContainsFunc(r.Columns, func(a attribute) bool { return a.Generated == generatedVirtual })
	switch {
	case r.Kind == "p":
		return newProblem("no_key", addKey,
			"%s has no primary key, so a new partition would have no replica identity, and publishing it would make its updates and deletes fail", r.SQLName)
	case virtual:
		return newProblem("no_key", addKey, "%s has no primary key, and its virtual column rules out REPLICA IDENTITY FULL", r.SQLName)
	case r.ReplicaIdentity == identityFull:
		return nil
	}
	fix := alter + " REPLICA IDENTITY FULL;"
	return newProblem("no_key", fix, "%s has no primary key or other replica identity, so publishing it would make its updates and deletes fail", r.SQLName)
}

// unfitPartitions matters because an old row is logged by its partition's
// identity, and then described to us by the root's.
func (r *relation) unfitPartitions() *model.Problem {
	for _, part := range r.partitions {
		switch {
		case part.Kind == "p":
			continue
		case part.Kind != "r":
			return newProblem("foreign_partition", "ALTER TABLE "+part.PartitionOf+" DETACH PARTITION "+part.SQLName+";",
				"partition %s of %s is a foreign table, so its changes are not in the WAL", part.SQLName, r.SQLName)
		case part.Persistence != "p":
			return part.unlogged()
		case part.ReplicaIdentity == identityFull:
			continue
		}
		if r.ReplicaIdentity == identityFull || part.ReplicaIdentity == identityNothing || !slices.Equal(part.identity().Names, r.identity().Names) {
			want := map[string]string{
				identityDefault: "DEFAULT",
				identityFull:    "FULL",
				identityIndex:   "USING INDEX <its unique index on " + r.columnList(r.identity().Columns) + ">",
			}[r.ReplicaIdentity]
			return newProblem("replica_identity", "ALTER TABLE "+part.SQLName+" REPLICA IDENTITY "+want+";",
				"partition %s has another replica identity than %s", part.SQLName, r.SQLName)
		}
	}
	return nil
}

// unfitGenerated finds a generated column that is part of the replica identity
// and is not published. From Postgres 18 that fails the application's updates.
func (r *relation) unfitGenerated(p *publication) *model.Problem {
	full := r
	if i := slices.IndexFunc(r.partitions, func(part *relation) bool { return part.ReplicaIdentity == identityFull }); i >= 0 {
		full = r.partitions[i]
	}
	for _, a := range r.Columns {
		inKey := slices.Contains(r.identity().Columns, a.Num)
		switch {
		case a.Generated == "" || !inKey && (full.ReplicaIdentity != identityFull || p.major < 18):
		case p.major < 18:
			return newProblem("generated_column", "ALTER TABLE "+r.SQLName+" REPLICA IDENTITY USING INDEX <a unique index on other columns>;",
				"the key of %s has the generated column %s, which Postgres streams only from version 18", r.SQLName, a.SQLName)
		case a.Generated == generatedVirtual:
			return newProblem("generated_column", "ALTER TABLE "+full.SQLName+" REPLICA IDENTITY DEFAULT;",
				"%s has REPLICA IDENTITY FULL and the virtual column %s, so publishing it would make its updates fail", full.SQLName, a.SQLName)
		case p.Exists && !p.Generated && !p.adjustable() && !slices.Contains(p.Members[r.OID].Columns, a.Num):
			return newProblem("generated_column", p.alter(publishGenerated),
				"the replica identity of %s has the generated column %s, which publication %s leaves out, so publishing it would make its updates fail",
				r.SQLName, a.SQLName, p.SQLName)
		}
	}
	return nil
}

func (r *relation) unfitAccess() *model.Problem {
	grant := "GRANT SELECT ON " + r.SQLName + " TO " + r.Role + ";"
	keyHidden := slices.ContainsFunc(r.Columns, func(a attribute) bool { return !a.Readable && slices.Contains(r.identity().Columns, a.Num) })
	switch {
	case !r.Reachable:
		return newProblem("missing_privilege", "GRANT USAGE ON SCHEMA "+r.SQLSchema+" TO "+r.Role+"; "+grant,
			"role %s may not use the schema of %s", r.Role, r.SQLName)
	case keyHidden:
		return newProblem("missing_privilege", grant, "role %s may not read %s", r.Role, r.SQLName)
	case r.HidesRows:
		return newProblem("row_security", "ALTER ROLE "+r.Role+" BYPASSRLS;",
			"row-level security on %s can hide rows from role %s in a load, while the stream has them all", r.SQLName, r.Role)
	}
	return nil
}

func (r *relation) unfitColumn(a attribute, major int) *model.Problem {
	const compute = "Leave it out, and derive the field from other columns with computed:."
	switch {
	case a.Generated == generatedVirtual:
		return newProblem("generated_column", compute, "column %s of %s is a virtual generated column, which Postgres does not stream", a.SQLName, r.SQLName)
	case a.Generated == generatedStored && major < 18:
		return newProblem("generated_column", compute, "column %s of %s is generated, and Postgres streams such columns only from version 18", a.SQLName, r.SQLName)
	case !a.Readable:
		return newProblem("missing_privilege", "GRANT SELECT ("+a.SQLName+") ON "+r.SQLName+" TO "+r.Role+";",
			"role %s may not read column %s of %s", r.Role, a.SQLName, r.SQLName)
	}
	return nil
}

func (r *relation) columnList(nums []model.ColumnNum) string {
	names := make([]string, len(nums))
	for _, a := range r.Columns {
		if i := slices.Index(nums, a.Num); i >= 0 {
			names[i] = a.SQLName
		}
	}
	return strings.Join(names, ", ")
}
