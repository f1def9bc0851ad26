package usage

import (
	"cmp"
	"context"
	"slices"

	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	// summaryRows is the length of each list in a Summary.
	summaryRows = 50
	// helpedTables is how many of a selection's costliest tables are searched for advice.
	helpedTables = 20
)

// Summary is all that a page shows of a selection.
type Summary struct {
	Coverage Coverage         `json:"coverage"`
	Currency string           `json:"currency,omitempty"`
	Total    Figures          `json:"total"`
	Days     []Day            `json:"days" doc:"Oldest first. Days without queries are left out."`
	By       map[string][]Row `json:"by" doc:"The first 50 rows of each grouping."`
	Cures    []Cure           `json:"cures" doc:"The first 50."`
	Advice   []Help           `json:"advice" doc:"Open advice that would help these queries. Empty for the whole lake."`
}

// Help is open advice as it bears on a selection.
type Help struct {
	ID         string `json:"id"`
	Table      string `json:"table"`
	Title      string `json:"title"`
	SavedBytes *int64 `json:"saved_bytes" doc:"What the selected queries would have read less, in the shapes that the advice lists."`
}

// Summary ranks a selection by every grouping.
func (s *Service) Summary(ctx context.Context, sel Selection) (Summary, error) {
	return s.summaryWith(ctx, sel, nil)
}

// summaryWith takes the coverage of the log as given, and SQL from what is recalled, unless known is nil.
func (s *Service) summaryWith(ctx context.Context, sel Selection, known *Coverage) (sum Summary, err error) {
	err = s.study(ctx, sel, func(st *study) error {
		if latest := s.recalled.Load(); latest != nil && known != nil {
			st.known = *latest
		}
		if sum, err = st.summary(ctx); err != nil {
			return err
		}
		if known == nil {
			sum.Coverage, err = st.coverage(ctx)
			return err
		}
		sum.Coverage = *known
		sum.Coverage.From, sum.Coverage.To = st.now.Add(-sel.Period), st.now
		return nil
	})
	return sum, err
}

func (st *study) summary(ctx context.Context) (sum Summary, err error) {
	sum = Summary{Currency: st.Prices.Currency, By: map[string][]Row{}, Advice: []Help{}}
	if sum.Total, err = st.total(ctx); err != nil {
		return sum, err
	}
	if sum.Days, err = st.days(ctx); err != nil {
		return sum, err
	}
	for _, by := range Groupings {
		if sum.By[by], err = st.rank(ctx, by, summaryRows); err != nil {
			return sum, err
		}
	}
	reads, err := st.reads(ctx)
	if err != nil {
		return sum, err
	}
	if sum.Cures, err = st.cures(ctx, reads); err != nil {
		return sum, err
	}
	sum.Cures = first(sum.Cures, summaryRows)
	if !st.sel.isWholeLake() {
		sum.Advice, err = st.helps(ctx, first(sum.By["table"], helpedTables), reads)
	}
	return sum, err
}

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }

// helps returns the open advice under which the selected shapes gain. For a table alone, all its advice counts.
func (st *study) helps(ctx context.Context, tables []Row, reads []read) ([]Help, error) {
	wholeTable := st.sel == Selection{Period: st.sel.Period, Table: st.sel.Table}
	helps := []Help{}
	for _, t := range tables {
		open, err := st.advice.List(ctx, recommend.Filter{Table: t.Key, Statuses: []recommend.Status{recommend.Proposed}})
		if err != nil {
			return nil, err
		}
		for _, r := range open {
			if saved, gains := effectOn(r, reads); gains || wholeTable {
				helps = append(helps, Help{ID: r.ID, Table: r.Table, Title: r.Title, SavedBytes: saved})
			}
		}
	}
	slices.SortStableFunc(helps, func(a, b Help) int { return cmp.Compare(valueOf(b.SavedBytes), valueOf(a.SavedBytes)) })
	return helps, nil
}

// effectOn applies the reductions that advice predicts to some reads. Without their bytes, any shape that gains counts.
func effectOn(r *recommend.Recommendation, reads []read) (saved *int64, gains bool) {
	for _, shape := range r.Evidence.Shapes {
		for _, read := range reads {
			if read.table != r.Table || read.shape != shape.Fingerprint {
				continue
			}
			gains = gains || shape.Reduction > 0
			if read.Bytes != nil {
				saved = new(valueOf(saved) + int64(float64(*read.Bytes)*shape.Reduction))
			}
		}
	}
	return saved, gains && valueOf(saved) >= 0
}
