package conformance

import (
	"fmt"
	"io"
	"strings"
	"testing"

	tfe "github.com/hashicorp/go-tfe"
)

func TestAWorkspaceIsAppliedDestroyedAndSafelyDeleted(t *testing.T) {
	c := owner(t)
	ws := create(c, "lifecycle")
	run := must(c.Runs.Create(ctx, tfe.RunCreateOptions{Workspace: ws}))
	equal(t, run.Status, tfe.RunPending)
	run = await(t, c, run, tfe.RunPlanned)
	equal(t, run.Actions.IsConfirmable, true)
	equal(t, run.StatusTimestamps.PlannedAt.IsZero(), false)
	equal(t, must(c.Plans.Read(ctx, run.Plan.ID)).ResourceAdditions, 3)
	equal(t, strings.Count(string(must(c.Plans.ReadJSONOutput(ctx, run.Plan.ID))), `"create"`), 3)
	is(t, c.Workspaces.SafeDeleteByID(ctx, ws.ID), tfe.ErrWorkspaceLockedCannotDelete)
	is(t, failure(c.Workspaces.Unlock(ctx, ws.ID)), tfe.ErrWorkspaceLockedByRun)

	destroy := must(c.Runs.Create(ctx, tfe.RunCreateOptions{Workspace: ws, IsDestroy: tfe.Bool(true)}))
	await(t, c, must(c.Runs.Create(ctx, tfe.RunCreateOptions{Workspace: ws, PlanOnly: tfe.Bool(true)})), tfe.RunPlannedAndFinished)
	listed := must(c.Runs.List(ctx, ws.ID, nil)).Items
	equal(t, len(listed), 2)
	equal(t, listed[0].ID, destroy.ID)
	equal(t, listed[0].Status, tfe.RunPending)

	is(t, c.Runs.Apply(ctx, run.ID, tfe.RunApplyOptions{}), nil)
	await(t, c, run, tfe.RunApplied)
	await(t, c, destroy, tfe.RunPlanned)
	eventually(t, "state is processed", func() bool { return must(c.StateVersions.ReadCurrent(ctx, ws.ID)).ResourcesProcessed })
	include := []tfe.WSIncludeOpt{tfe.WSCurrentRun, tfe.WSOutputs, tfe.WSLockedBy}
	ws = must(c.Workspaces.ReadByIDWithOptions(ctx, ws.ID, &tfe.WorkspaceReadOptions{Include: include}))
	equal(t, ws.ResourceCount, 3)
	equal(t, ws.CurrentRun.IsDestroy, true)
	equal(t, ws.LockedBy.Run.ID, destroy.ID)
	equal[any](t, ws.Outputs[0].Value, "eu-west-1")
	secret := must(c.StateVersionOutputs.ReadCurrent(ctx, ws.ID)).Items[1]
	equal(t, secret.Value, nil)
	equal[any](t, must(c.StateVersionOutputs.Read(ctx, secret.ID)).Value, "canary")
	equal[any](t, must(c.StateVersions.ListOutputs(ctx, ws.CurrentStateVersion.ID, nil)).Items[1].Value, "canary")

	is(t, c.Runs.Apply(ctx, destroy.ID, tfe.RunApplyOptions{}), nil)
	await(t, c, destroy, tfe.RunApplied)
	eventually(t, "safe delete succeeds", func() bool { return c.Workspaces.SafeDeleteByID(ctx, ws.ID) == nil })
	is(t, failure(c.Workspaces.ReadByID(ctx, ws.ID)), tfe.ErrResourceNotFound)
}

func TestRunsFailAreCancelledAndAreDiscarded(t *testing.T) {
	c := owner(t)
	options := tfe.RunCreateOptions{Workspace: create(c, "scripted")}
	failed := await(t, c, must(c.Runs.Create(ctx, options)), tfe.RunErrored)
	log := must(io.ReadAll(must(c.Plans.Logs(ctx, failed.Plan.ID))))
	equal(t, strings.Contains(string(log), "Rate exceeded"), true)
	equal(t, must(c.Applies.Read(ctx, failed.Apply.ID)).Status, tfe.ApplyUnreachable)

	hung := await(t, c, must(c.Runs.Create(ctx, options)), tfe.RunPlanning)
	equal(t, c.Runs.Apply(ctx, hung.ID, tfe.RunApplyOptions{}) != nil, true)
	is(t, c.Runs.Cancel(ctx, hung.ID, tfe.RunCancelOptions{}), nil)
	await(t, c, hung, tfe.RunCanceled)

	planned := await(t, c, must(c.Runs.Create(ctx, options)), tfe.RunPlanned)
	is(t, c.Runs.Discard(ctx, planned.ID, tfe.RunDiscardOptions{}), nil)
	await(t, c, planned, tfe.RunDiscarded)
}

func TestRefusalsMapToTheClientsErrors(t *testing.T) {
	c := owner(t)
	is(t, c.Workspaces.SafeDelete(ctx, org, "in-use"), tfe.ErrWorkspaceNotSafeToDelete)
	is(t, c.Workspaces.SafeDelete(ctx, org, "processing"), tfe.ErrWorkspaceStillProcessing)
	unknown := &tfe.WorkspaceReadOptions{Include: []tfe.WSIncludeOpt{"nonsense"}}
	is(t, failure(c.Workspaces.ReadWithOptions(ctx, org, "in-use", unknown)), tfe.ErrInvalidIncludeValue)
	taken := failure(c.Workspaces.Create(ctx, org, tfe.WorkspaceCreateOptions{Name: tfe.String("in-use")}))
	equal(t, taken.Error(), "invalid attribute\n\nName has already been taken")
	is(t, failure(connect(t, "STAND_IN", "REVOKED_TOKEN").Organizations.Read(ctx, org)), tfe.ErrUnauthorized)

	ws := must(c.Workspaces.Read(ctx, org, "in-use"))
	organization := connect(t, "STAND_IN", "ORGANIZATION_TOKEN")
	is(t, failure(organization.Runs.Create(ctx, tfe.RunCreateOptions{Workspace: ws})), tfe.ErrResourceNotFound)
	team := connect(t, "STAND_IN", "TEAM_TOKEN")
	is(t, failure(team.Workspaces.Read(ctx, org, "processing")), tfe.ErrResourceNotFound)
	equal(t, *must(team.Workspaces.ReadByID(ctx, ws.ID)).Permissions.CanForceDelete, false)
	equal(t, strings.HasPrefix(team.Workspaces.DeleteByID(ctx, ws.ID).Error(), "forbidden"), true)
	must(team.Workspaces.Lock(ctx, ws.ID, tfe.WorkspaceLockOptions{}))
	is(t, failure(c.Workspaces.Unlock(ctx, ws.ID)), tfe.ErrWorkspaceLockedByTeam)
	is(t, c.Workspaces.DeleteByID(ctx, ws.ID), nil)
}

func TestListsArePagedAndSearched(t *testing.T) {
	c := owner(t)
	for n := range 5 {
		create(c, fmt.Sprint("paged-", n))
	}
	last := tfe.ListOptions{PageNumber: 3, PageSize: 2}
	page := must(c.Workspaces.List(ctx, org, &tfe.WorkspaceListOptions{ListOptions: last, Search: "paged", Sort: "name"}))
	equal(t, *page.Pagination, tfe.Pagination{CurrentPage: 3, PreviousPage: 2, TotalCount: 5, TotalPages: 3})
	equal(t, page.Items[0].Name, "paged-4")
}

// Clients pace themselves one by one, so several together overrun the limit that they share.
func TestClientsWaitOutTheRateLimit(t *testing.T) {
	for range 5 {
		equal(t, must(connect(t, "LIMITED", "OWNER_TOKEN").Organizations.Read(ctx, org)).Name, org)
	}
}

func TestOlderEnterpriseHasNoSafeDelete(t *testing.T) {
	c := connect(t, "OLDER", "OWNER_TOKEN")
	equal(t, c.IsEnterprise(), true)
	ws := create(c, "old")
	equal(t, ws.Permissions.CanForceDelete, nil)
	is(t, c.Workspaces.SafeDeleteByID(ctx, ws.ID), tfe.ErrResourceNotFound)
	missing := failure(c.Runs.Create(ctx, tfe.RunCreateOptions{Workspace: ws}))
	equal(t, missing.Error(), "unprocessable entity\n\nConfiguration version is missing")
}
