# A small segmenter of lesions in CT, as the starter outliner was trained. It needs 3D masks.
seed_everything: 0

model:
  class_path: thoraxnet.papers.ebusnet.segmenter.UNetModule
  init_args:
    architecture: compact
    width: 16
    lr: 5.0e-3
    weight_decay: 0

data:
  class_path: thoraxnet.common.loading.datamodule.CohortData
  init_args:
    image_size: 40
    field_of_view: 28 # the narrowest view; it grows with the lesion
    window: [-1000, 400]
    masks: true
    batch_size: 32
    even_batches: true
    val_fraction: 0.08
    phantoms: ct
    augment:
      horizontal_flip: true
      vertical_flip: true
      rotation: 180
      shift: 0.16
      zoom: 0.25
      gain: 0.06
      mirror_edges: true
      smear: 0.05
      noise: 0.03

cosine: true

trainer:
  max_epochs: 200 # an epoch takes one slice of each lesion

# These take over when no cohort is given.
phantom:
  model:
    width: 8
  trainer:
    max_epochs: 20
