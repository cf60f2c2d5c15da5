"""Holding the workspace, so that whatever a call changes can be taken back."""
