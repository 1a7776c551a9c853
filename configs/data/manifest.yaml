_target_: faceage.datasets.manifest.Manifest
path: ???
population: null # manifests with the same one share subject IDs; by default, those in one folder
root: null # what the paths are relative to; by default the manifest's folder
columns: {} # your own column names, as data.columns.subject=PersonID
date_order: null # dmy, mdy or ymd, where the dates do not show it
latest_year: null # the last year that a two-digit year can mean
decimal: null # point or comma, where 1,234 could be either
encoding: null # by default detected
sheet: null # of a workbook with several tables
