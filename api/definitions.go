package api

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/named"
)

// Named is a definition that has a name, such as a catalog or a scope. Replies hide its secrets.
type Named[T any] struct {
	Name         string `json:"name"`
	Configured   bool   `json:"configured" doc:"It comes from the config file, and can be changed only there."`
	Definition   T      `json:"definition"`
	named.Review        // only when one definition is shown or set
}

type nameInput struct {
	Name string `path:"name"`
}

type nameChangeInput struct {
	Preview
	Name string `path:"name"`
}

type definitionInput[T any] struct {
	Preview
	Name string `path:"name"`
	Body T
}

// RegisterDefinitions adds the routes that list, read, set and delete one kind of definition, under its plural.
func RegisterDefinitions[T any](s *Server, set *named.Set[T]) {
	s.MapError(named.ErrInvalid, http.StatusBadRequest)
	s.MapError(named.ErrNotFound, http.StatusNotFound)
	s.MapError(named.ErrInUse, http.StatusConflict)
	s.MapError(named.ErrFixed, http.StatusConflict)
	kind, all := set.Kind(), "/"+set.Kind()+"s"

	Get(s, all, auth.Viewer, "List the "+kind+"s", func(ctx context.Context, _ *struct{}) ([]Named[T], error) {
		byName, err := set.All(ctx)
		list := []Named[T]{}
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			list = append(list, Named[T]{Name: name, Configured: set.Fixed(name), Definition: byName[name]})
		}
		return list, err
	})
	Get(s, all+"/{name}", auth.Viewer, "Show a "+kind, func(ctx context.Context, in *nameInput) (Named[T], error) {
		value, err := set.Get(ctx, in.Name)
		if err != nil {
			return Named[T]{}, err
		}
		return Named[T]{Name: in.Name, Configured: set.Fixed(in.Name), Definition: value, Review: set.ReviewOf(ctx, value)}, nil
	})
	Put(s, all+"/{name}", auth.Admin, "Add or replace a "+kind, func(ctx context.Context, in *definitionInput[T]) (Named[T], error) {
		out := Named[T]{Name: in.Name, Definition: in.Body, Review: set.ReviewOf(ctx, in.Body)}
		if in.DryRun {
			return out, set.CanPut(ctx, in.Name, in.Body)
		}
		before, _ := set.Get(ctx, in.Name) // the zero value for a new one
		err := set.Put(ctx, in.Name, in.Body)
		if err == nil {
			s.audit(ctx, "set "+kind, "", describeChange(in.Name, before, in.Body))
		}
		return out, err
	})
	Delete(s, all+"/{name}", auth.Admin, "Delete a "+kind+" that nothing uses", func(ctx context.Context, in *nameChangeInput) (out Named[T], err error) {
		out.Name = in.Name
		if out.Definition, err = set.Get(ctx, in.Name); err != nil {
			return out, err
		}
		if in.DryRun {
			return out, set.CanDelete(ctx, in.Name)
		}
		if err = set.Delete(ctx, in.Name); err == nil {
			s.audit(ctx, "delete "+kind, "", in.Name)
		}
		return out, err
	})
}

// describeChange names a definition and says what changed in it. Secrets marshal as their mask, so it holds none.
func describeChange(name string, before, after any) string {
	was, _ := json.Marshal(before) // both are replies too
	now, _ := json.Marshal(after)
	return strings.TrimSuffix(name+": "+strings.Join(changesOf(was, now), "; "), ": ")
}
