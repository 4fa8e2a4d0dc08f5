"""What people browse: MLflow's own pages, and the front page. All is derived from the parts.

It may import all the rest of this package.
"""
