defaults:
  - part/analysis
  - part/run
  - _self_

scores: ??? # genuine scores, or a bob file of both kinds
impostors: null
thresholds: null # one for each of analysis.fmr, or {FMR: THRESHOLD}
distance: false # true if lower means more alike
failure_score: null # a number such as -1 that stands for no score; nan if none does
format: auto # or table, bob, pyeer
name: the matcher # in the report
data: # how to read the tables
  columns: {} # your own column names, as data.columns.subject=PersonID
  date_order: null # dmy, mdy or ymd, where the dates do not show it
  latest_year: null # the last year that a two-digit year can mean
  decimal: null # point or comma, where 1,234 could be either
  encoding: null # by default detected
  sheet: null # of a workbook with several tables
