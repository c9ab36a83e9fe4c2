# The paper's tables 1, 2 and 4 to 11, and its figures 2 to 8.
# The cohort needs LIDC-IDRI's rating columns.
title: "Radiomics ensemble: diversity weights (M2) against equal weights (M1)"
config: radiomics_ensemble
settings:
  phantom:
    folds: 3
    model.max_subsets: 1
against: m1
note: >-
  The paper's positive class is the opposite of ours, as in its “45 [0]–12 [1]”, so set its
  sensitivity beside our specificity, and its specificity beside our sensitivity. Mar2 and Mar3
  appear to be the exceptions, and for Mal1 its text does not say.
variants:
  Sph1: {data.task: Sph1}
  Lob1: {data.task: Lob1}
  Lob2: {data.task: Lob2}
  Lob3: {data.task: Lob3}
  Spi1: {data.task: Spi1}
  Spi2: {data.task: Spi2}
  Spi3: {data.task: Spi3}
  Tex1: {data.task: Tex1}
  Tex2: {data.task: Tex2}
  Tex3: {data.task: Tex3}
  Tex4: {data.task: Tex4}
  Mar1: {data.task: Mar1}
  Mar2: {data.task: Mar2}
  Mar3: {data.task: Mar3}
  Cal1: {data.task: Cal1}
  Mal1: {data.task: Mal1}
