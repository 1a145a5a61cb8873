builtin: deletion-protection
steps: [delete]
settings: {labels: [team]}
selector: {matchLabels: {env: prd}}
