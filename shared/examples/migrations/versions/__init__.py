"""One file for each version of the store. A released one never changes."""
