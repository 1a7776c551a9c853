# @package _global_
# Deb et al.'s study as they ran it on MSP: faceage evaluate experiment=deb_msp data.path=FILE
defaults:
  - override /protocol: msp
  - override /quality: rqs

analysis:
  fmr: [1e-4, 1e-3]
