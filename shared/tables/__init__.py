"""Reading a user's file of texts. `table.READERS` lists the formats."""
