"""Backtests beside simple baselines."""
