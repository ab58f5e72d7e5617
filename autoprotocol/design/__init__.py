"""Objectives and searches over schedules."""
