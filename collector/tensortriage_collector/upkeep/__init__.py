"""Work beside the requests: retention, alerts, backups and moving a store."""
