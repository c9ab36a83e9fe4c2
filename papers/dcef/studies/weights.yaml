# Training loss rewards the network that memorises fastest, so π from validation loss is here too.
title: Equal against learned weights
config: dcef
grid:
  model.pi_from: [equal, training, validation]
reference: pi_from=equal
