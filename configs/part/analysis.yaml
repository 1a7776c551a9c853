# @package analysis
fmr: [1e-3, 1e-4] # the first leads the report
max_fnmr: 0.05 # ends the re-enrollment period
fpir: 0.01
bootstrap: 1000
min_group: 5 # subjects, for a group to be modeled
models: {} # more models, as NAME: FORMULA
quality_random_effects: false # Deb et al.'s Equation 4 for Q_T
identification: true
