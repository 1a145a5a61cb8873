# Teaches Argo CD the health of each kind that Runwarden serves:
#
#   kubectl patch configmap argocd-cm -n argocd --patch-file deploy/argocd-health.yaml
data:
  resource.customizations.health.app.terraform.io_Workspace: &health |
    local status = obj.status or {}
    local annotations = obj.metadata.annotations or {}
    if annotations["app.terraform.io/paused"] == "true" and annotations["runwarden.io/take-over"] ~= "true" then
      return {status = "Suspended", message = "Paused"}
    end
    local isDone = status.observedGeneration and (obj.kind ~= "Module" or status.run)
    if obj.kind ~= "Workspace" and obj.kind ~= "Stack" and isDone and not status.conditions then
      return {status = "Healthy", message = "Served by HashiCorp's operator"}
    end
    if status.observedGeneration == obj.metadata.generation then
      local health = {Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded"}
      local waiting = {AwaitingApproval = true, AwaitingOverride = true, Suspended = true}
      for _, condition in ipairs(status.conditions or {}) do
        if condition.status == "True" and health[condition.type] then
          local word = waiting[condition.reason] and "Suspended" or health[condition.type]
          return {status = word, message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "Waiting for Runwarden"}
  resource.customizations.health.runwarden.io_Stack: *health
  resource.customizations.health.app.terraform.io_Project: *health
  resource.customizations.health.app.terraform.io_Module: *health
  resource.customizations.health.app.terraform.io_AgentPool: *health
  resource.customizations.health.app.terraform.io_AgentToken: *health
  resource.customizations.health.app.terraform.io_RunsCollector: *health
