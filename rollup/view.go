package rollup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/trinodb/trino-go-client/trino"

	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinodb"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
)

// viewMark is in the comment of every view of ours. No other view is replaced or dropped.
const viewMark = "Rollup kept by Sastrugi"

// Views creates the views of rollups through Trino, since a view's stored form belongs to its engine.
type Views struct {
	// URL is Trino's, as trino-go-client takes it. If it is empty, people run the statements themselves.
	URL string
	// Catalogs gives Trino's name for each catalog that has another there. A Service adds the lake's aliases.
	Catalogs map[string]string
}

func (v Views) trinoName(n lake.Name) string {
	if alias, ok := v.Catalogs[n.Catalog]; ok {
		n.Catalog = alias
	}
	return trinosql.TableName{Catalog: n.Catalog, Schema: n.Namespace, Table: n.Table}.SQL()
}

// Statement returns the Trino SQL that creates a rollup's view. Its readers need access to the rollup table.
func (v Views) Statement(ctx context.Context, l *lake.Lake, fact *lake.Table, d Definition) (string, error) {
	b, err := bind(ctx, l, fact, d)
	if err != nil {
		return "", err
	}
	comment := sqlquote.String(fmt.Sprintf("%s: %s as of the last refresh", viewMark, fact.Name))
	return fmt.Sprintf("CREATE VIEW %s COMMENT %s SECURITY INVOKER AS %s", v.trinoName(d.View), comment, b.viewQuery(v.trinoName)), nil
}

// Create runs a statement that Statement gave, in place of any earlier view of ours.
func (v Views) Create(ctx context.Context, view lake.Name, statement string) error {
	return v.withTrino(ctx, view, func(db *sql.DB, ours bool) error {
		if ours {
			statement = strings.Replace(statement, "CREATE", "CREATE OR REPLACE", 1)
		}
		_, err := db.ExecContext(ctx, statement)
		return err
	})
}

// Drop removes a view if it is ours.
func (v Views) Drop(ctx context.Context, view lake.Name) error {
	return v.withTrino(ctx, view, func(db *sql.DB, ours bool) (err error) {
		if ours {
			_, err = db.ExecContext(ctx, "DROP VIEW "+v.trinoName(view))
		}
		return err
	})
}

// errNoTrino is what Create and Drop give without a URL.
var errNoTrino = errors.New("index.trino is not set")

func (v Views) withTrino(ctx context.Context, view lake.Name, do func(db *sql.DB, ours bool) error) error {
	if v.URL == "" {
		return errNoTrino
	}
	db, err := trinodb.Open("index.trino", v.URL, "")
	if err != nil {
		return err
	}
	defer db.Close()
	var text string
	err = db.QueryRowContext(ctx, "SHOW CREATE VIEW "+v.trinoName(view)).Scan(&text)
	if _, answered := errors.AsType[*trino.ErrTrino](err); err != nil && !answered {
		return err
	}
	return do(db, strings.Contains(text, viewMark))
}
