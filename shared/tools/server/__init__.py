"""Starting a server, and finding and calling one that runs."""
