package conformance

import (
	"testing"

	tfe "github.com/hashicorp/go-tfe"
)

func TestSettingsAndLinksReadBack(t *testing.T) {
	c := owner(t)
	ws := create(c, "settings")
	equal(t, ws.Project.ID, must(c.Organizations.Read(ctx, org)).DefaultProject.ID)
	project := must(c.Projects.List(ctx, org, &tfe.ProjectListOptions{Name: "PLATFORM"})).Items[0]
	pool := must(c.AgentPools.List(ctx, org, &tfe.AgentPoolListOptions{Query: "pool"})).Items[0]
	key := must(c.SSHKeys.List(ctx, org, nil)).Items[0]
	must(c.Workspaces.UpdateByID(ctx, ws.ID, tfe.WorkspaceUpdateOptions{
		ExecutionMode: tfe.String("agent"),
		AgentPoolID:   &pool.ID,
		Project:       &tfe.Project{ID: project.ID},
		VCSRepo:       &tfe.VCSRepoOptions{Identifier: tfe.String("acme/infra"), OAuthTokenID: tfe.String("ot-1")},
	}))
	is(t, c.Workspaces.AddTags(ctx, ws.ID, tfe.WorkspaceAddTagsOptions{Tags: []*tfe.Tag{{Name: "Prod"}, {Name: "old"}}}), nil)
	is(t, c.Workspaces.RemoveTags(ctx, ws.ID, tfe.WorkspaceRemoveTagsOptions{Tags: []*tfe.Tag{{Name: "old"}}}), nil)
	ws = must(c.Workspaces.AssignSSHKey(ctx, ws.ID, tfe.WorkspaceAssignSSHKeyOptions{SSHKeyID: &key.ID}))
	equal(t, []string{ws.Project.ID, ws.AgentPool.ID, ws.SSHKey.ID}, []string{project.ID, pool.ID, key.ID})
	equal(t, ws.TagNames, []string{"prod"})
	equal(t, ws.VCSRepo.Identifier, "acme/infra")
	equal(t, must(c.Workspaces.UnassignSSHKey(ctx, ws.ID)).SSHKey, nil)
	equal(t, must(c.Workspaces.RemoveVCSConnectionByID(ctx, ws.ID)).VCSRepo, nil)

	only := []*tfe.Workspace{{ID: ws.ID}}
	set := must(c.VariableSets.List(ctx, org, nil)).Items[0]
	is(t, c.VariableSets.ApplyToWorkspaces(ctx, set.ID, &tfe.VariableSetApplyToWorkspacesOptions{Workspaces: only}), nil)
	equal(t, must(c.VariableSets.List(ctx, org, nil)).Items[0].Workspaces[0].ID, ws.ID)
	is(t, c.VariableSets.RemoveFromWorkspaces(ctx, set.ID, &tfe.VariableSetRemoveFromWorkspacesOptions{Workspaces: only}), nil)
	equal(t, len(must(c.VariableSets.ListForWorkspace(ctx, ws.ID, nil)).Items), 0)

	source := create(c, "source")
	is(t, c.Workspaces.UpdateRemoteStateConsumers(ctx, source.ID, tfe.WorkspaceUpdateRemoteStateConsumersOptions{Workspaces: only}), nil)
	equal(t, must(c.Workspaces.ListRemoteStateConsumers(ctx, source.ID, nil)).Items[0].Name, "settings")
}

func TestSensitiveVariablesAreWriteOnly(t *testing.T) {
	c := owner(t)
	ws := create(c, "variables")
	options := tfe.VariableCreateOptions{Key: tfe.String("k"), Value: tfe.String("a"), Category: tfe.Category(tfe.CategoryEnv), Sensitive: tfe.Bool(true)}
	first := must(c.Variables.Create(ctx, ws.ID, options))
	equal(t, failure(c.Variables.Create(ctx, ws.ID, options)) != nil, true)
	equal(t, failure(c.Variables.Update(ctx, ws.ID, first.ID, tfe.VariableUpdateOptions{Sensitive: tfe.Bool(false)})) != nil, true)
	must(c.Variables.Update(ctx, ws.ID, first.ID, tfe.VariableUpdateOptions{Value: tfe.String("b")}))
	listed := must(c.Variables.List(ctx, ws.ID, nil)).Items[0]
	equal(t, listed.Value, "")
	equal(t, listed.VersionID != first.VersionID, true)
	is(t, c.Variables.Delete(ctx, ws.ID, first.ID), nil)
	equal(t, len(must(c.Workspaces.ReadByID(ctx, ws.ID)).Variables), 0)
}

func TestTeamAccessImpliesPermissions(t *testing.T) {
	c := owner(t)
	ws := create(c, "teams")
	team := must(c.Teams.List(ctx, org, &tfe.TeamListOptions{Names: []string{"narrow"}})).Items[0]
	grant := must(c.TeamAccess.Add(ctx, tfe.TeamAccessAddOptions{Access: tfe.Access(tfe.AccessWrite), Team: &tfe.Team{ID: team.ID}, Workspace: ws}))
	equal(t, grant.Runs, tfe.RunsPermissionApply)
	must(c.TeamAccess.Update(ctx, grant.ID, tfe.TeamAccessUpdateOptions{Access: tfe.Access(tfe.AccessCustom), Runs: tfe.RunsPermission(tfe.RunsPermissionPlan)}))
	equal(t, must(c.TeamAccess.List(ctx, &tfe.TeamAccessListOptions{WorkspaceID: ws.ID})).Items[0].Runs, tfe.RunsPermissionPlan)
	is(t, c.TeamAccess.Remove(ctx, grant.ID), nil)
}

func TestNotificationsAndTasksAreManaged(t *testing.T) {
	c := owner(t)
	ws := create(c, "hooks")
	member := must(c.OrganizationMemberships.List(ctx, org, &tfe.OrganizationMembershipListOptions{Emails: []string{"member@example.com"}})).Items[0]
	mail := must(c.NotificationConfigurations.Create(ctx, ws.ID, tfe.NotificationConfigurationCreateOptions{
		Name:            tfe.String("mail"),
		DestinationType: tfe.NotificationDestination(tfe.NotificationDestinationTypeEmail),
		Enabled:         tfe.Bool(true),
		EmailUsers:      []*tfe.User{{ID: member.User.ID}},
	}))
	triggers := []tfe.NotificationTriggerType{tfe.NotificationTriggerErrored}
	must(c.NotificationConfigurations.Update(ctx, mail.ID, tfe.NotificationConfigurationUpdateOptions{Triggers: triggers}))
	mail = must(c.NotificationConfigurations.List(ctx, ws.ID, nil)).Items[0]
	equal(t, []string{mail.Triggers[0], mail.EmailUsers[0].ID}, []string{"run:errored", member.User.ID})
	is(t, c.NotificationConfigurations.Delete(ctx, mail.ID), nil)

	task := &tfe.RunTask{ID: must(c.RunTasks.List(ctx, org, nil)).Items[0].ID}
	link := must(c.WorkspaceRunTasks.Create(ctx, ws.ID, tfe.WorkspaceRunTaskCreateOptions{EnforcementLevel: tfe.Advisory, RunTask: task}))
	stage := tfe.PrePlan
	must(c.WorkspaceRunTasks.Update(ctx, ws.ID, link.ID, tfe.WorkspaceRunTaskUpdateOptions{Stage: &stage}))
	equal(t, must(c.WorkspaceRunTasks.List(ctx, ws.ID, nil)).Items[0].Stages, []tfe.Stage{stage})
	is(t, c.WorkspaceRunTasks.Delete(ctx, ws.ID, link.ID), nil)
}

func TestAnApplyTriggersARunDownstream(t *testing.T) {
	c := owner(t)
	vpc, db := create(c, "vpc"), create(c, "db")
	must(c.RunTriggers.Create(ctx, db.ID, tfe.RunTriggerCreateOptions{Sourceable: &tfe.Workspace{ID: vpc.ID}}))
	inbound := &tfe.RunTriggerListOptions{RunTriggerType: tfe.RunTriggerInbound, Include: []tfe.RunTriggerIncludeOpt{tfe.RunTriggerSourceable}}
	trigger := must(c.RunTriggers.List(ctx, db.ID, inbound)).Items[0]
	equal(t, []string{trigger.Sourceable.ID, trigger.SourceableName}, []string{vpc.ID, "vpc"})
	await(t, c, must(c.Runs.Create(ctx, tfe.RunCreateOptions{Workspace: vpc, AutoApply: tfe.Bool(true)})), tfe.RunApplied)
	await(t, c, must(c.Runs.List(ctx, db.ID, nil)).Items[0], tfe.RunPlanned)
	is(t, c.RunTriggers.Delete(ctx, trigger.ID), nil)
}
