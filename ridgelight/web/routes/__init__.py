"""The routes of the HTTP API, one module for each resource.

Every ``operation_id`` and schema title is published, and must not change.
"""
