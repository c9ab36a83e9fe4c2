# The end-to-end CNN for false-positive reduction. README.md lists the departures.
seed_everything: 0

model:
  class_path: thoraxnet.papers.e2e_cnn.module.EndToEndModule
  init_args:
    lr: 1.0e-4
    dropout: 0.25

data:
  class_path: thoraxnet.common.loading.datamodule.CohortData
  init_args:
    image_size: 64
    field_of_view: 40
    planes: axial
    window: [-1000, 400]
    crop: none # for images, which are taken as ready patches
    batch_size: 128
    phantoms: candidates
    balance:
      oversample: 1
    augment:
      horizontal_flip: true
      vertical_flip: true
      rotation: 180
      mirror_edges: true
      gain: 0.1
      contrast: 0.1

threshold: specificity=0.984

# These take over when no cohort is given.
phantom:
  trainer:
    max_epochs: 10
