"""What people browse: MLflow's own pages, the report and the front page.

It may import all the rest of this package.
"""
