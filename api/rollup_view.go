package api

import (
	"context"

	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/rollup"
)

type rollupViewInput struct {
	Table lake.Name `path:"table"`
	Name  string    `path:"name"`
}

func (r rollupRoutes) view(ctx context.Context, in *rollupViewInput) (rollup.ViewStatus, error) {
	fact, err := r.lake.Load(ctx, in.Table)
	if err != nil {
		return rollup.ViewStatus{}, err
	}
	d, err := rollup.Find(fact, in.Name)
	if err != nil {
		return rollup.ViewStatus{}, err
	}
	return r.service.ViewStatus(ctx, fact, d)
}
