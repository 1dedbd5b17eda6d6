"""Reading a user's file of texts: its encoding, its format, its rows and the columns that matter."""
