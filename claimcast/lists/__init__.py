"""Call lists: who is on one, offline and on the stream."""
