"""The published forms of SND and MDCR, and the baselines of both papers. A station uses none.

The baselines are reimplemented from outlines; ``docs/evaluation.md`` lists each choice.
"""
