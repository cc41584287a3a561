"""Who may do what: users, logins, API tokens and the keys in DSNs."""
