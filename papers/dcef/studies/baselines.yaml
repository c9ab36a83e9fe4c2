# The paper's table 2. With two classes, complement cross-entropy equals plain cross-entropy.
title: DCEF against other algorithms
config: dcef
variants:
  DCEF: {}
  XGBoost:
    model: thoraxnet.papers.dcef.baselines.FrozenFeatures
    model.estimator: xgboost
    trainer: {max_epochs: 1, accelerator: cpu}
    cosine: false
    views: one
  deep forest:
    model: thoraxnet.papers.dcef.baselines.FrozenFeatures
    model.estimator: deep_forest
    trainer: {max_epochs: 1, accelerator: cpu}
    cosine: false
    views: one
  EMA: {model.backbones: [resnet50.a1_in1k], ema: 0.95}
  snapshot ensemble: {model.backbones: [resnet50.a1_in1k], snapshots: 5}
  complement cross-entropy: {model.backbones: [resnet50.a1_in1k], model.criterion: complement}
reference: DCEF
