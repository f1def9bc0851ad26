package index

import (
	"context"
	"errors"
	"os"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// Trial is a set of indexes built on a few data files, in a scratch folder, to learn what they would cost and save.
type Trial struct {
	prober  *Prober
	shelves map[string]*shelf // by Index.String
}

// NewTrial builds indexes, which t need not have, on some of its data files. The caller must Close it.
func NewTrial(ctx context.Context, sess *duck.Session, t *lake.Table, data []lake.File, indexes []Index) (*Trial, error) {
	dir, err := sess.Scratch()
	if err != nil {
		return nil, err
	}
	home := Home{Store: storage.Local{}, Root: dir}
	trial := &Trial{prober: NewProber(home, ProberOptions{}), shelves: map[string]*shelf{}}
	shelves := home.shelvesOf(t, indexes)
	for _, s := range shelves {
		trial.shelves[s.String()] = s
	}
	for _, wanted := range makePlan(shelves, data, nil).build {
		if _, err := build(ctx, sess, t, wanted, make(chan struct{}, 1)); err != nil {
			return nil, errors.Join(err, trial.Close())
		}
	}
	return trial, nil
}

// Close removes the index files.
func (t *Trial) Close() error { return os.RemoveAll(t.prober.home.Root) }

// Size returns the size of one index of one data file, or 0 if it was not built.
func (t *Trial) Size(ctx context.Context, x Index, data lake.File) int64 {
	s := t.shelves[x.String()]
	info, _ := s.store.Stat(ctx, s.fileFor(data).path())
	return info.Size
}

// Excludes reports, for each data file, whether some of the trial's indexes alone prove that it cannot match.
func (t *Trial) Excludes(ctx context.Context, indexes []Index, f predicate.Filter, data []lake.File) []bool {
	var shelves []*shelf
	for _, x := range indexes {
		shelves = append(shelves, t.shelves[x.String()])
	}
	excluded := make([]bool, len(data))
	if test := compile(f, shelves); test != nil {
		tr := trial{prober: t.prober, lineup: NewLineup(data)}
		for i := range data {
			excluded[i] = tr.judge(ctx, i, test).proof != nil
		}
	}
	return excluded
}

// Serves reports whether the index could rule a file out for a comparison.
func (x Index) Serves(leaf predicate.Filter) bool {
	return compileLeaf(leaf, []*shelf{{Index: x}}) != nil
}
