package access

import (
	"context"
	"encoding/json"
	"net/http"
)

type callerKey struct{}

// With returns a context whose Caller is a user.
func With(ctx context.Context, user *User) context.Context {
	return context.WithValue(ctx, callerKey{}, user)
}

// Caller is the user who made a request.
func Caller(ctx context.Context) *User {
	if user, ok := ctx.Value(callerKey{}).(*User); ok {
		return user
	}
	return Anonymous
}

// Require serves only callers who have a role.
func Require(role Role, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := Caller(r.Context()).Need(role); err != nil {
			refuse(w, http.StatusForbidden, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func refuse(w http.ResponseWriter, status int, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()}) // the caller has gone
}
