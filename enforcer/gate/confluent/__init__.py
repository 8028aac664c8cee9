"""Drafts a contract from a subject of a Confluent schema registry: its tags, metadata and rules."""
