_target_: faceage.datasets.layouts.Morph
path: ??? # Album 2's table, or its folder
population: null
root: null # what the photo column is relative to; by default the table's folder
columns: {} # your own column names, as data.columns.subject=PersonID
date_order: null # dmy, mdy or ymd, where the dates do not show it
latest_year: null # the last year that a two-digit year can mean
decimal: null # point or comma, where 1,234 could be either
encoding: null # by default detected
sheet: null # of a workbook with several tables
