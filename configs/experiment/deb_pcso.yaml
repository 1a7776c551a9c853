# @package _global_
# Deb et al.'s study as they ran it on PCSO: faceage evaluate experiment=deb_pcso data.path=FILE
defaults:
  - override /protocol: pcso
  - override /quality: rqs

analysis:
  fmr: [1e-4, 1e-3]
