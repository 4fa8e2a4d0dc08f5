"""Tables as text: terminal, Markdown, LaTeX, CSV, JSON and HTML.

It may import `boards` and what that may. Only `report` imports `plots`.
"""
