"""Patients in shards, so that work on any number of them fits in memory or runs on a cluster."""
