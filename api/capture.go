package api

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sastrugi/sastrugi/capture"
	"github.com/sastrugi/sastrugi/internal/auth"
)

// Landed is the reply to a request to land the spool.
type Landed struct {
	Queries int `json:"queries" doc:"Queries added to the log; in a dry run, events that wait."`
}

type importInput struct {
	Preview
	Name      string `query:"name" maxLength:"1000" doc:"The file's name, a hint at its format."`
	Format    string `query:"format" enum:"json,sql,csv" doc:"Told from the name and the content if absent."`
	Catalog   string `query:"catalog" doc:"For table names that have none."`
	Schema    string `query:"schema" doc:"For table names that have none."`
	SQLColumn string `query:"sql_column" doc:"The column that holds the SQL, if it has none of the usual names."`
	DateOrder string `query:"date_order" enum:"dmy,mdy" doc:"How to read a date like 01/02/2025."`
	Engine    string `query:"engine" enum:"trino,athena,spark,snowflake,starrocks" doc:"The engine that ran the queries, if the file does not show it."`

	file io.Reader
}

// Resolve takes the body as a stream, where huma would read it whole.
func (in *importInput) Resolve(ctx huma.Context) []error {
	r, _ := humago.Unwrap(ctx)
	in.file = r.Body
	return nil
}

func fileBody(op *huma.Operation) {
	op.RequestBody = &huma.RequestBody{
		Description: "An engine's history, a SQL script or CSV, perhaps compressed.",
		Content:     map[string]*huma.MediaType{"application/octet-stream": {Schema: &huma.Schema{Type: "string", Format: "binary"}}},
	}
}

// RegisterCapture adds the route for Trino's event listener, and those for imports and capture's status.
func RegisterCapture(s *Server, c *capture.Service) {
	s.MapError(capture.ErrUnreadable, http.StatusBadRequest)

	s.mount("POST /v1/events", auth.Ingest, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refusal := c.Receive(w, r); refusal != nil {
			if refusal.Status == http.StatusServiceUnavailable {
				w.Header().Set("Retry-After", "1")
			}
			WriteError(w, refusal.Status, refusal.Reason)
		}
	}), func(r *http.Request, refused refusal) {
		c.TurnedAway(r, capture.Refusal{Status: refused.status, Reason: refused.reason})
	})

	Get(s, "/capture", auth.Viewer, "Count what became of query events", func(ctx context.Context, _ *struct{}) (capture.Status, error) {
		return c.Status(ctx)
	})

	Post(s, "/capture/land", auth.Approver, "Move acknowledged events into the query log now", func(ctx context.Context, in *Preview) (Landed, error) {
		if in.DryRun {
			status, err := c.Status(ctx)
			return Landed{int(status.Waiting.Events)}, err
		}
		n, err := c.Land(ctx)
		return Landed{n}, err
	})

	Post(s, "/capture/import", auth.Admin, "Add past queries to the query log", func(ctx context.Context, in *importInput) (capture.ImportResult, error) {
		result, err := c.Import(ctx, in.file, capture.ImportOptions{
			Name: in.Name, Format: in.Format, Catalog: in.Catalog, Schema: in.Schema, SQLColumn: in.SQLColumn, DateOrder: in.DateOrder,
			Engine: in.Engine, DryRun: in.DryRun,
		})
		if !in.DryRun && result.Imported > 0 {
			s.audit(ctx, "import", "", fmt.Sprintf("%d queries from %s", result.Imported, in.Name))
		}
		return result, err
	}, fileBody)
}
