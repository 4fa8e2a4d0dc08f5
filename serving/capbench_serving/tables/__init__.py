"""Users' tables, however they were saved: load tests, logs and traces of requests.

`formats` splits a file into rows in every way that it could be meant. `headers` finds the tables
among those rows, and `cells` turns a table's columns into numbers and times.
"""
