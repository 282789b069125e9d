"""Starts everyday programs and puts them under load, for tools/compare and for tests/applications alike."""
