# @package _global_
# Fine-tune MobileFaceNet's last stage: faceage train experiment=finetune_mobilefacenet data.path=FILE
defaults:
  - override /matcher: cnn

matcher:
  backbone:
    name: mobilefacenet
    pretrained: espressif
    layers: [stage3, output]
  margin:
    size: 0.2
  augmentation:
    flip: 0.5
    gray: 0.2
  training:
    epochs: 8
    batch_size: 32
    learning_rate: 1e-4
    head_learning_rate: 1e-3
    check_every: 14
