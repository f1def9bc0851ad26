package index

import (
	"context"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/sastrugi/sastrugi/index/internal/sieve"
	"github.com/sastrugi/sastrugi/internal/predicate"
)

// test is a filter, reduced to the parts that some index can answer. It is an And or an Or of args,
// or a comparison put to one index.
type test struct {
	op   predicate.Op
	args []*test

	shelf     *shelf
	leaf      predicate.Filter
	need      sieve.Need                      // for Bloom and text indexes
	positions map[sieve.Term]*sieve.Positions // of need's terms
}

// compile returns nil if the indexes can rule no file out.
func compile(f predicate.Filter, shelves []*shelf) *test {
	if f.Op != predicate.And && f.Op != predicate.Or {
		return compileLeaf(f, shelves)
	}
	var args []*test
	for _, a := range f.Args {
		if arg := compile(a, shelves); arg != nil {
			args = append(args, arg)
		} else if f.Op == predicate.Or {
			return nil
		}
	}
	return combine(f.Op, args)
}

func compileLeaf(f predicate.Filter, shelves []*shelf) *test {
	var args []*test
	for _, s := range shelves {
		if f.Path == nil || s.FieldID != f.Field.ID {
			continue
		}
		t := &test{shelf: s, leaf: f}
		switch s.Kind {
		case Bloom:
			t.need = sieve.ValueNeed(f)
		case Text:
			t.need = sieve.TextNeed(f)
		}
		if !t.need.IsTrivial() || s.Kind == Bitmap && sieve.BitmapServes(f.Op) {
			t.positions = t.need.Positions()
			args = append(args, t)
		}
	}
	return combine(predicate.And, args)
}

func combine(op predicate.Op, args []*test) *test {
	switch len(args) {
	case 0:
		return nil
	case 1:
		return args[0]
	}
	return &test{op: op, args: args}
}

// hasBitmap reports whether t can say which rows match, and not only whether any does.
func (t *test) hasBitmap() bool {
	return t.shelf != nil && t.shelf.Kind == Bitmap || slices.ContainsFunc(t.args, (*test).hasBitmap)
}

// intersects reports whether t is a conjunction in which the rows of two bitmaps meet.
func (t *test) intersects() bool {
	first := slices.IndexFunc(t.args, (*test).hasBitmap)
	return t.op == predicate.And && first >= 0 && slices.ContainsFunc(t.args[first+1:], (*test).hasBitmap)
}

// verdict is what is known of one data file.
type verdict struct {
	proof *proof // nil unless the file is ruled out
	fault error  // why some index could not be consulted
}

// proof is the indexes that together rule a file out.
type proof struct {
	steps  []*shelf // as they were consulted, some perhaps more than once
	by     []*shelf
	reason string
}

func newProof(steps []*shelf) *proof {
	p := &proof{steps: slices.Clone(steps)}
	var names []string
	for _, s := range steps {
		if !slices.Contains(p.by, s) {
			p.by, names = append(p.by, s), append(names, s.String())
		}
	}
	p.reason = "no row matches, by " + strings.Join(names, " and ")
	return p
}

// trial puts a test to the indexes of data files, one file after another. With a warm cache it allocates nothing.
type trial struct {
	prober  *Prober
	lineup  *Lineup
	place   int       // of the file on trial
	readers []*reader // one for each shelf that any file has needed
	proof   []*shelf
	last    *proof
}

func (tr *trial) judge(ctx context.Context, place int, t *test) (v verdict) {
	tr.place, tr.proof = place, tr.proof[:0]
	if !tr.mayMatch(ctx, t) {
		if tr.last == nil || !slices.Equal(tr.last.steps, tr.proof) {
			tr.last = newProof(tr.proof)
		}
		v.proof = tr.last
	}
	for _, r := range tr.readers {
		r.close()
		if r.fault != nil {
			v.fault = r.fault
		}
		r.entry, r.open, r.fault = nil, nil, nil
	}
	return v
}

func (tr *trial) reader(s *shelf) *reader {
	i := slices.IndexFunc(tr.readers, func(r *reader) bool { return r.shelf == s })
	if i < 0 {
		i, tr.readers = len(tr.readers), append(tr.readers, &reader{prober: tr.prober, shelf: s, slots: tr.lineup.slotsOf(s)})
	}
	r := tr.readers[i]
	r.data, r.place = &tr.lineup.files[tr.place], tr.place
	return r
}

// mayMatch reads row bitmaps, which are large, only when all else has failed to rule the file out.
// It adds to the proof only if it returns false.
func (tr *trial) mayMatch(ctx context.Context, t *test) bool {
	before := len(tr.proof)
	var may bool
	switch t.op {
	case predicate.Or:
		may = slices.ContainsFunc(t.args, func(a *test) bool { return tr.mayMatch(ctx, a) })
	case predicate.And:
		may = !slices.ContainsFunc(t.args, func(a *test) bool { return !tr.mayMatch(ctx, a) })
		if may && t.intersects() {
			rows := tr.rows(ctx, t)
			may = rows == nil || !rows.IsEmpty()
		}
	default:
		may = tr.reader(t.shelf).mayMatch(ctx, t)
		tr.proof = append(tr.proof, t.shelf)
	}
	if may {
		tr.proof = tr.proof[:before]
	}
	return may
}

// rows returns the positions of the rows that may match, or nil if any may.
func (tr *trial) rows(ctx context.Context, t *test) (rows *roaring.Bitmap) {
	if !t.hasBitmap() {
		if tr.mayMatch(ctx, t) {
			return nil
		}
		return roaring.New()
	}
	if t.shelf != nil {
		if rows = tr.reader(t.shelf).rows(ctx, t.leaf); rows != nil {
			tr.proof = append(tr.proof, t.shelf)
		}
		return rows
	}
	for _, a := range t.args {
		switch part := tr.rows(ctx, a); {
		case part == nil && t.op == predicate.Or:
			return nil
		case part == nil:
		case rows == nil:
			rows = part
		case t.op == predicate.Or:
			rows.Or(part)
		default:
			rows.And(part)
		}
	}
	return rows
}
