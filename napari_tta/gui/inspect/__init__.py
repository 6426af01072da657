"""The Inspect dock: did adaptation help, and where should the user look?"""
