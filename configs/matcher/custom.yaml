_target_: ??? # MODULE.CLASS; give each of its settings as +matcher.NAME=VALUE
