// Package usage says who reads what in the lake, and what that costs.
//
// Every figure is a sum over the query log as it is at that moment, so it follows deletes from the log and changes of
// prices and teams. A figure that no engine reported is nil, and so is an amount for which no price is set.
// The package changes no table.
package usage

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// ErrInvalid is wrapped by the errors that blame a request.
var ErrInvalid = errors.New("invalid request")

// Options configure a Service.
type Options struct {
	Lake   *lake.Lake
	State  *state.DB
	Duck   duck.Options
	Prices config.Prices
	Teams  []config.Team
}

// Service answers questions about usage. It is safe for concurrent use.
type Service struct {
	Options
	advice *recommend.Store
	turns  chan struct{} // each question has a DuckDB of its own, so their number bounds the memory

	recalled atomic.Pointer[recalled]
}

const concurrentQuestions = 2

// New returns a Service. It does no I/O.
func New(o Options) *Service {
	return &Service{Options: o, advice: recommend.NewStore(o.State), turns: make(chan struct{}, concurrentQuestions)}
}

// Groupings are what queries can be ranked by, and selected by.
var Groupings = []string{"table", "user", "source", "team", "shape", "engine"}

// None selects the queries that have no value for a grouping.
const None = "-"

// Selection is the queries of a period, narrowed by each other field that is set.
type Selection struct {
	Period                                   time.Duration // back from now
	Table, User, Source, Team, Shape, Engine string
}

func (s Selection) keys() map[string]string {
	return map[string]string{
		"table": s.Table, "user": s.User, "source": s.Source, "team": s.Team, "shape": s.Shape, "engine": s.Engine,
	}
}

// selectionOf returns the selection of one key in one grouping.
func selectionOf(period time.Duration, by, key string) Selection {
	s := Selection{Period: period}
	fields := map[string]*string{"table": &s.Table, "user": &s.User, "source": &s.Source, "team": &s.Team, "shape": &s.Shape, "engine": &s.Engine}
	*fields[by] = key
	return s
}

func (s Selection) isWholeLake() bool { return s == Selection{Period: s.Period} }

// Figures are sums over some queries.
type Figures struct {
	Queries         int64    `json:"queries"`
	Scans           int64    `json:"scans"`
	Bytes           *int64   `json:"bytes" doc:"Null if none were reported."`
	UnreportedScans int64    `json:"unreported_scans" doc:"The scans that bytes leaves out, because their engine gave no figure."`
	CPUMillis       *int64   `json:"cpu_ms" doc:"Null if none was reported."`
	Cost            *float64 `json:"cost" doc:"Null if no price applies to what was reported."`
}

// Row is one line of a ranking.
type Row struct {
	Key string `json:"key" private:"false" doc:"Empty for the queries that have no such value."`
	Figures
	Currency string    `json:"currency,omitempty" private:"false"`
	Users    int64     `json:"users" doc:"How many different users ran them."`
	LastAt   time.Time `json:"last_at"`
	Table    string    `json:"table,omitempty" private:"false" doc:"For a shape, a table that it reads."`
	SQL      string    `json:"sql,omitempty" private:"true" doc:"For a shape, its latest query, perhaps cut short."`
}

// Day is the usage of one day, in UTC.
type Day struct {
	Day time.Time `json:"day"`
	Figures
}

// Coverage says how much of a period the log knows of.
type Coverage struct {
	From            time.Time `json:"from"`
	To              time.Time `json:"to" doc:"When the log was read."`
	Days            int       `json:"days" doc:"The length of the period, rounded up."`
	DaysWithQueries int       `json:"days_with_queries" doc:"Counted in steps of 24 hours back from the end."`
	FirstQuery      time.Time `json:"first_query,omitzero"`
	LastQuery       time.Time `json:"last_query,omitzero"`
	NotUnderstood   int64     `json:"not_understood" doc:"Queries whose tables or filters are not known."`
}

// Rank returns the usage by one of the Groupings, largest first. A limit of 0 gives every row.
func (s *Service) Rank(ctx context.Context, sel Selection, by string, limit int) (rows []Row, err error) {
	err = s.study(ctx, sel, func(st *study) error {
		rows, err = st.rank(ctx, by, limit)
		return err
	})
	return rows, err
}
