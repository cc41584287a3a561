"""The way into the store, for events that clients send and logs that maintainers bring."""
