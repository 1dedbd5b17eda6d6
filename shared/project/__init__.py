"""What lies on disk around the archives: tasks, rounds, locks, the store, secrets, tokens and servers' addresses."""
