package web

import "context"

type tokenKey struct{}

// TokenSource returns the token that a catalog hands out. It fetches a new one in place of rejected, unless that is empty.
type TokenSource func(ctx context.Context, rejected string) (string, error)

// WithToken returns a context whose requests use a catalog's token, and not the store's own credentials.
func WithToken(ctx context.Context, source TokenSource) context.Context {
	return context.WithValue(ctx, tokenKey{}, source)
}

// HasToken reports whether ctx comes from WithToken.
func HasToken(ctx context.Context) bool { return ctx.Value(tokenKey{}) != nil }

func tokenOf(ctx context.Context, rejected string) (string, error) {
	if source, ok := ctx.Value(tokenKey{}).(TokenSource); ok {
		return source(ctx, rejected)
	}
	return "", nil
}
