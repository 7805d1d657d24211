"""Dagster loads every definition in this folder."""
