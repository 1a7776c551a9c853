# @package _global_
# Ricanek et al.'s selection from MORPH Album 2: faceage orb experiment=ricanek_morph data.path=FILE
defaults:
  - override /data: morph

orb:
  groups: [B, W]
  gender: male
  enroll_age: [20, 35]
