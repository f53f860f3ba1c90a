package simulation

import (
	"context"
	"errors"

	"waldex/internal/model"
	"waldex/replication"
)

// The model has no schemas, so no definition asks for these.

func (*postgres) PublishAtOnce(context.Context, []replication.Use) error {
	return errors.ErrUnsupported
}

func (*postgres) UnpublishAtOnce(context.Context, []model.OID) error { return errors.ErrUnsupported }

func (*postgres) SchemaStamps(context.Context, []string, []string, []string) ([]replication.SchemaStamp, string, error) {
	return nil, "", errors.ErrUnsupported
}
