package usage

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	// PrepareInterval is how often a daemon calls Prepare.
	PrepareInterval = time.Minute
	// summaryInterval is how often the pages of spending are made again.
	summaryInterval = 15 * time.Minute
	// unreadInterval is longer, since finding what is unread looks at every table.
	unreadInterval = 6 * time.Hour
	// broadInterval is that of the pages of one team, user or other key that has at least broadQueries.
	broadInterval = time.Hour
	broadQueries  = 25_000
	// broadPages is how many of those are kept ready, the largest first.
	broadPages = 12
	// largeLog is the number of rows from which summing up the log would keep a page waiting.
	largeLog = 100_000
	// pageIdle is how many unread tables, and how many columns, a page lists.
	pageIdle = 500
)

// pagePeriods are those that the dashboard offers.
var pagePeriods = []time.Duration{7 * units.Day, 30 * units.Day, 90 * units.Day}

// page is an answer that a daemon keeps ready in the state.
type page[T any] struct {
	*Service
	key      string
	interval time.Duration
	compute  func(context.Context) (T, error)
}

// stored is a page with what it was made from.
type stored[T any] struct {
	At       time.Time
	Settings string
	Answer   T
}

func (s *Service) settings() string { return fmt.Sprintf("%v %q", s.Prices, s.Teams) }

// ready returns the stored answer, if it is younger than maxAge and has today's prices and teams.
func (p page[T]) ready(ctx context.Context, maxAge time.Duration) (answer T, ok bool, err error) {
	var kept stored[T]
	found, err := p.State.Get(ctx, p.key, &kept)
	return kept.Answer, found && err == nil && kept.Settings == p.settings() && time.Since(kept.At) < maxAge, err
}

// get computes the answer unless a daemon is keeping it up.
func (p page[T]) get(ctx context.Context) (T, error) {
	if answer, ok, err := p.ready(ctx, 2*p.interval); ok || err != nil {
		return answer, err
	}
	return p.compute(ctx)
}

func (p page[T]) prepare(ctx context.Context) error {
	if _, ok, err := p.ready(ctx, p.interval); ok || err != nil {
		return err
	}
	answer, err := p.compute(ctx)
	if err != nil {
		return err
	}
	return p.State.Put(ctx, p.key, stored[T]{time.Now(), p.settings(), answer})
}

func (s *Service) summaryPage(period time.Duration) page[Summary] {
	return page[Summary]{s, "usage/summary/" + period.String(), summaryInterval, func(ctx context.Context) (Summary, error) {
		return s.Summary(ctx, Selection{Period: period})
	}}
}

func (s *Service) unreadPage(period time.Duration) page[Unread] {
	return page[Unread]{s, "usage/unread/" + period.String(), unreadInterval, func(ctx context.Context) (Unread, error) {
		u, err := s.Unread(ctx, period)
		u.Tables, u.Columns = first(u.Tables, pageIdle), first(u.Columns, pageIdle)
		return u, err
	}}
}

// ratesPage holds no advice, which a decision would outdate.
func (s *Service) ratesPage() page[rates] {
	return page[rates]{s, "usage/rates", summaryInterval, s.byteRates}
}

// broadPage is the page of a selection that takes in much of the log.
func (s *Service) broadPage(sel Selection) page[Summary] {
	key := fmt.Sprintf("usage/broad/%.12x", sha256.Sum256(fmt.Appendf(nil, "%#v", sel)))
	return page[Summary]{s, key, broadInterval, func(ctx context.Context) (Summary, error) {
		whole, ok, err := s.summaryPage(sel.Period).ready(ctx, 2*summaryInterval)
		if err != nil || !ok {
			return s.Summary(ctx, sel)
		}
		return s.summaryWith(ctx, sel, &whole.Coverage)
	}}
}

// PreparedSummary is Summary, except that for the whole of a large log it may be up to half an hour old, and for a large
// part of one up to two hours.
func (s *Service) PreparedSummary(ctx context.Context, sel Selection) (Summary, error) {
	if sel.isWholeLake() {
		return s.summaryPage(sel.Period).get(ctx)
	}
	sum, err := s.broadPage(sel).get(ctx)
	sum.Advice = slices.DeleteFunc(sum.Advice, func(h Help) bool {
		r, err := s.advice.Get(ctx, h.ID)
		return err != nil || r.Status != recommend.Proposed
	})
	return sum, err
}

// prepareBroad makes the pages of the last month's keys that have at least so many queries, and forgets those of other keys.
func (s *Service) prepareBroad(ctx context.Context, queries int64) error {
	whole, err := s.summaryPage(month).get(ctx)
	if err != nil {
		return err
	}
	sizes := map[Selection]int64{}
	for by, rows := range whole.By {
		for _, row := range rows {
			if row.Queries >= queries {
				sizes[selectionOf(month, by, cmp.Or(row.Key, None))] = row.Queries
			}
		}
	}
	var before, keys []string
	for _, sel := range first(slices.SortedFunc(maps.Keys(sizes), func(a, b Selection) int { return cmp.Compare(sizes[b], sizes[a]) }), broadPages) {
		p := s.broadPage(sel)
		keys, err = append(keys, p.key), errors.Join(err, p.prepare(ctx))
	}
	_, listErr := s.State.Get(ctx, broadKeys, &before)
	for _, key := range before {
		if !slices.Contains(keys, key) {
			err = errors.Join(err, s.State.Delete(ctx, key))
		}
	}
	return errors.Join(err, listErr, s.State.Put(ctx, broadKeys, keys))
}

// broadKeys is where the state lists the keys of those pages.
const broadKeys = "usage/broad"

// PreparedUnread is the largest items of Unread. For a large log it may be up to half a day old.
func (s *Service) PreparedUnread(ctx context.Context, period time.Duration) (Unread, error) {
	return s.unreadPage(period).get(ctx)
}

// Prepare makes those of the dashboard's pages that are due, if the log is large.
func (s *Service) Prepare(ctx context.Context) error {
	if large, err := s.isLarge(ctx); err != nil || !large {
		return err
	}
	return s.prepareAll(ctx)
}

func (s *Service) isLarge(ctx context.Context) (bool, error) {
	log, err := s.Lake.Load(ctx, s.Lake.OwnName(querylog.TableName))
	if errors.Is(err, lake.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	rows, _ := strconv.Atoi(lake.SummaryOf(log.Head(""), "total-records"))
	return rows >= largeLog, nil
}

func (s *Service) prepareAll(ctx context.Context) error {
	err := s.ratesPage().prepare(ctx)
	for _, period := range pagePeriods {
		err = errors.Join(err, s.summaryPage(period).prepare(ctx), s.unreadPage(period).prepare(ctx))
	}
	return errors.Join(err, s.prepareBroad(ctx, broadQueries))
}
