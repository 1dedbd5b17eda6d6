"""Starting a server. `backends` lists the kinds."""
