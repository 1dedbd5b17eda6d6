"""From a checkpoint to an archive: fetch, export, prove, pack."""
