# The narrow network that ranks candidates in `detect`. Stack it on config.yaml, and train it on a
# cohort from `prepare candidates`.
model:
  widths: [16, 16, 16, 32, 32]
  dense: 32
  dropout: 0.0
  lr: 2.0e-3
  weight_decay: 0.1
data:
  image_size: 48
  field_of_view: 64
  planes: orthogonal
  batch_size: 64
  balance:
    undersample: 0.5
    oversample: 0.5
    hard: 0.5
  augment:
    shift: 0.01
    zoom: 0.15

cosine: true
views: mirror
threshold: specificity=0.993 # two of a scan's 300 candidates

trainer:
  max_epochs: 40
