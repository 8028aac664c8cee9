"""How a notice reaches Alertmanager, Slack, a webhook and Jira."""
