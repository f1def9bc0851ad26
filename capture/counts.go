package capture

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sastrugi/sastrugi/internal/state"
)

// keptCauses is how many different causes of one outcome are kept.
const keptCauses = 20

// Count is how often something has happened, over all daemons and restarts. A crash loses a few seconds of it.
type Count struct {
	Outcome    string    `json:"outcome"`
	Total      int64     `json:"total"`
	LastAt     time.Time `json:"last_at"`
	LastDetail string    `json:"last_detail,omitempty"`
}

// Cause is how often an outcome has had one cause, since that was last among the latest.
type Cause struct {
	Outcome string    `json:"outcome"`
	Detail  string    `json:"detail"`
	Total   int64     `json:"total"`
	LastAt  time.Time `json:"last_at"`
}

// tally is what has not been saved of one outcome.
type tally struct {
	Count
	causes map[string]Cause // by detail
}

func (t *tally) addCause(c Cause) {
	earlier, known := t.causes[c.Detail]
	if c.Detail == "" || !known && len(t.causes) == keptCauses {
		return
	}
	if t.causes == nil {
		t.causes = map[string]Cause{}
	}
	c.Total += earlier.Total
	t.causes[c.Detail] = c
}

// counts gathers outcomes in memory, and adds them to the state now and then.
type counts struct {
	db      *state.DB
	mu      sync.Mutex
	pending map[string]tally
}

// add reports whether this is the first such outcome since the last save, which makes it worth a line in the log.
func (c *counts) add(outcome string, n int, detail string) (first bool) {
	if n == 0 {
		return false
	}
	eventsTotal.WithLabelValues(outcome).Add(float64(n))
	detail = clip(strings.ReplaceAll(detail, "\x00", ""), maxMessage)
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.pending[outcome]
	first = t.Total == 0
	t.Count = Count{outcome, t.Total + int64(n), time.Now(), detail}
	t.addCause(Cause{outcome, detail, int64(n), t.LastAt})
	c.pending[outcome] = t
	return first
}

func (c *counts) save(ctx context.Context) error {
	c.mu.Lock()
	pending := c.pending
	c.pending = map[string]tally{}
	c.mu.Unlock()
	var failure error
	for outcome, t := range pending {
		if failure == nil {
			failure = c.db.Tx(ctx, func(tx *state.Tx) error { return t.save(ctx, tx) })
		}
		if failure != nil { // keep it for the next save: refusals matter most when the state is down
			c.mu.Lock()
			t.Total += c.pending[outcome].Total
			for _, cause := range c.pending[outcome].causes {
				t.addCause(cause)
			}
			c.pending[outcome] = t
			c.mu.Unlock()
		}
	}
	return failure
}

func (t *tally) save(ctx context.Context, tx *state.Tx) error {
	_, err := tx.Exec(ctx, `INSERT INTO capture_counts (outcome, total, last_at, last_detail) VALUES (?, ?, ?, ?)
		ON CONFLICT (outcome) DO UPDATE SET total = capture_counts.total + excluded.total,
		last_at = excluded.last_at, last_detail = excluded.last_detail`, t.Outcome, t.Total, t.LastAt, t.LastDetail)
	if err != nil || len(t.causes) == 0 {
		return err
	}
	for _, detail := range slices.Sorted(maps.Keys(t.causes)) {
		_, err := tx.Exec(ctx, `INSERT INTO capture_causes (outcome, detail, total, last_at) VALUES (?, ?, ?, ?)
			ON CONFLICT (outcome, detail) DO UPDATE SET total = capture_causes.total + excluded.total, last_at = excluded.last_at`,
			t.Outcome, detail, t.causes[detail].Total, t.causes[detail].LastAt)
		if err != nil {
			return err
		}
	}
	_, err = tx.Exec(ctx, `DELETE FROM capture_causes WHERE outcome = ? AND detail NOT IN
		(SELECT detail FROM capture_causes WHERE outcome = ? ORDER BY last_at DESC LIMIT ?)`, t.Outcome, t.Outcome, keptCauses)
	return err
}

func (c *counts) read(ctx context.Context) ([]Count, error) {
	return state.All(ctx, c.db, func(row state.Row) (n Count, err error) {
		err = row.Scan(&n.Outcome, &n.Total, state.Time(&n.LastAt), &n.LastDetail)
		return n, err
	}, `SELECT outcome, total, last_at, last_detail FROM capture_counts ORDER BY outcome`)
}

func (c *counts) readCauses(ctx context.Context) ([]Cause, error) {
	return state.All(ctx, c.db, func(row state.Row) (cause Cause, err error) {
		err = row.Scan(&cause.Outcome, &cause.Detail, &cause.Total, state.Time(&cause.LastAt))
		return cause, err
	}, `SELECT outcome, detail, total, last_at FROM capture_causes ORDER BY last_at DESC`)
}
