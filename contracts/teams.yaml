# Add `notify` and `tickets` to a team to have its breaches routed; see docs/reference/monitor.md.
team-payments: {reviewers: "@example/payments", escalate_to: team-commerce-leads}
team-accounts: {reviewers: "@example/accounts", escalate_to: team-commerce-leads}
team-finance: {reviewers: "@example/finance"}
team-ml: {reviewers: "@example/ml"}
team-commerce-leads: {}
team-platform: {platform: true}
