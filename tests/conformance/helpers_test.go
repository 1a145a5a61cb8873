// Package conformance checks the HCP stand-in with HashiCorp's own client.
// tests/e2e/stand_in.rs starts and seeds the servers, then runs these tests.
package conformance

import (
	"context"
	"errors"
	"net/url"
	"os"
	"reflect"
	"testing"
	"time"

	tfe "github.com/hashicorp/go-tfe"
)

const org = "acme"

var ctx = context.Background()

// connect makes a client from two environment variables, and only ever for loopback.
func connect(t *testing.T, address, token string) *tfe.Client {
	t.Helper()
	if must(url.Parse(os.Getenv(address))).Hostname() != "127.0.0.1" {
		t.Fatalf("%s must be a stand-in on 127.0.0.1: run `./dev test stand_in`", address)
	}
	return must(tfe.NewClient(&tfe.Config{Address: os.Getenv(address), Token: os.Getenv(token)}))
}

func owner(t *testing.T) *tfe.Client {
	return connect(t, "STAND_IN", "OWNER_TOKEN")
}

func create(c *tfe.Client, name string) *tfe.Workspace {
	return must(c.Workspaces.Create(ctx, org, tfe.WorkspaceCreateOptions{Name: &name}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure[T any](_ T, err error) error {
	return err
}

func is(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func eventually(t *testing.T, what string, check func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !check(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func await(t *testing.T, c *tfe.Client, run *tfe.Run, status tfe.RunStatus) *tfe.Run {
	t.Helper()
	eventually(t, "the run is "+string(status), func() bool {
		run = must(c.Runs.Read(ctx, run.ID))
		return run.Status == status
	})
	return run
}
