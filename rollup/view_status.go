package rollup

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/sastrugi/sastrugi/lake"
)

// viewLookTime is how long Trino has to say whether a view exists.
const viewLookTime = 10 * time.Second

// ViewStatus says whether a rollup's view exists.
type ViewStatus struct {
	View   lake.Name `json:"view"`
	Status string    `json:"status" enum:"created,missing,unknown"`
	Note   string    `json:"note,omitempty" private:"false" doc:"Why it is missing or unknown."`
	SQL    string    `json:"sql" private:"false" doc:"The statement that creates it in Trino."`
}

// ViewStatus asks Trino for a rollup's view.
func (s *Service) ViewStatus(ctx context.Context, fact *lake.Table, d Definition) (status ViewStatus, err error) {
	status = ViewStatus{View: d.View, Status: "missing", Note: "Trino shows no view of ours under that name"}
	if status.SQL, err = s.views().Statement(ctx, s.Refresher.Lake, fact, d); err != nil {
		return status, err
	}
	ctx, cancel := context.WithTimeout(ctx, viewLookTime)
	defer cancel()
	err = s.views().withTrino(ctx, d.View, func(_ *sql.DB, ours bool) error {
		if ours {
			status.Status, status.Note = "created", ""
		}
		return nil
	})
	switch {
	case errors.Is(err, errNoTrino):
		status.Status, status.Note = "unknown", "Sastrugi has not created it and cannot look for it, since index.trino is not set"
	case err != nil:
		status.Status, status.Note = "unknown", "Trino cannot be asked: "+err.Error()
	}
	return status, nil
}
