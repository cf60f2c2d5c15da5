"""Judging what a call would do, and keeping secrets out of what it prints.

A tool describes its call as an `Effect`; for a command, `shell/` reads the text and `forbidden`
and `looking` classify it. `decision.decide` then holds the effect against a `Policy`: first come
the `refusals`, then the `questions` that no rule has answered. Nothing here runs or writes anything.
"""
