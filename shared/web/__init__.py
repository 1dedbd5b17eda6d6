"""What every HTTP port and every page shares."""
