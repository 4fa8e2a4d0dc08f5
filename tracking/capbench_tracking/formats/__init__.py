"""Tables as text: terminal, Markdown, LaTeX, CSV and JSON.

It may import `boards` and what that may.
"""
