"""The works that a report cites. A sentence cites one as `[@key]`, or several as `[@one,two]`."""

import re
from collections.abc import Sequence

CITATION = re.compile(r"\[@([a-z0-9_,]+)\]")
PAPERS = {
    "dcef": "Deep cross entropy fusion for pulmonary nodule classification based on ultrasound "
    "imagery. Front Oncol 2025;15:1514779. doi:10.3389/fonc.2025.1514779",
    "dual_loss": "Zhang P, Li C, Mao J. A multiscale and dual-loss network for pulmonary nodule "
    "classification. Open Comput Sci 2025. doi:10.1515/comp-2025-0030",
    "e2e_cnn": "Ali S, Asad S, Asghar Z, Ali A, Kim D. End-to-end 2D convolutional neural network "
    "architecture for lung nodule identification and abnormal detection in cloud. Comput Mater "
    "Contin 2023;75:461-475. doi:10.32604/cmc.2023.035672",
    "ebusnet": "Deep learning with convex probe endobronchial ultrasound multimodal imaging: a "
    "validated tool for automated intrathoracic lymph nodes diagnosis. Endosc Ultrasound 2021. "
    "PMCID: PMC8544010",
    "radiomics_ensemble": "Tang G, Du L, Ling S, Che Y, Chen X. Multi-type classification of lung "
    "nodules based on CT radiomics and ensemble learning for diversity weighting. Quant Imaging "
    "Med Surg 2024;14:8942-8965. doi:10.21037/qims-24-1315",
}
"""The paper behind each folder of `papers/`."""
WORKS = PAPERS | {
    "austin": "Austin PC. Balance diagnostics for comparing the distribution of baseline "
    "covariates between treatment groups in propensity-score matched samples. Stat Med "
    "2009;28:3083-3107.",
    "delong": "DeLong ER, DeLong DM, Clarke-Pearson DL. Comparing the areas under two or more "
    "correlated receiver operating characteristic curves: a nonparametric approach. Biometrics "
    "1988;44:837-845.",
    "dice": "Dice LR. Measures of the amount of ecologic association between species. Ecology "
    "1945;26:297-302.",
    "holm": "Holm S. A simple sequentially rejective multiple test procedure. Scand J Stat "
    "1979;6:65-70.",
    "koo": "Koo TK, Li MY. A guideline of selecting and reporting intraclass correlation "
    "coefficients for reliability research. J Chiropr Med 2016;15:155-163.",
    "korn": "Korn EL, Graubard BI. Confidence intervals for proportions with small expected number "
    "of positive counts estimated from survey data. Surv Methodol 1998;24:193-201.",
    "luna16": "Setio AAA, Traverso A, de Bel T, et al. Validation, comparison, and combination of "
    "algorithms for automatic detection of pulmonary nodules in computed tomography images: the "
    "LUNA16 challenge. Med Image Anal 2017;42:1-13.",
    "nadeau": "Nadeau C, Bengio Y. Inference for the generalization error. Mach Learn "
    "2003;52:239-281.",
    "obuchowski": "Obuchowski NA. Nonparametric analysis of clustered ROC curve data. Biometrics "
    "1997;53:567-578.",
    "platt": "Platt JC. Probabilistic outputs for support vector machines and comparisons to "
    "regularized likelihood methods. In: Advances in Large Margin Classifiers. MIT Press; "
    "1999:61-74.",
    "pyradiomics": "van Griethuysen JJM, Fedorov A, Parmar C, et al. Computational radiomics "
    "system to decode the radiographic phenotype. Cancer Res 2017;77:e104-e107.",
    "shrout": "Shrout PE, Fleiss JL. Intraclass correlations: uses in assessing rater reliability. "
    "Psychol Bull 1979;86:420-428.",
    "simel": "Simel DL, Samsa GP, Matchar DB. Likelihood ratios with confidence: sample size "
    "estimation for diagnostic test studies. J Clin Epidemiol 1991;44:763-770.",
    "tripod": "Collins GS, Moons KGM, Dhiman P, et al. TRIPOD+AI statement: updated guidance for "
    "reporting clinical prediction models that use regression or machine learning methods. BMJ "
    "2024;385:e078378.",
    "van_calster": "Van Calster B, McLernon DJ, van Smeden M, Wynants L, Steyerberg EW. "
    "Calibration: the Achilles heel of predictive analytics. BMC Med 2019;17:230.",
    "vickers": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating "
    "prediction models. Med Decis Making 2006;26:565-574.",
    "wilson": "Wilson EB. Probable inference, the law of succession, and statistical inference. "
    "J Am Stat Assoc 1927;22:209-212.",
    "yang": "Yang D, Dalton JE. A unified approach to measuring the effect size between two groups "
    "using SAS. SAS Global Forum 2012; paper 335-2012.",
    "youden": "Youden WJ. Index for rating diagnostic tests. Cancer 1950;3:32-35.",
}


class Bibliography:
    """Numbers the works in the order in which a page cites them."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def numbered(self, paragraphs: Sequence[str]) -> list[str]:
        """Replace each citation by its numbers."""
        return [CITATION.sub(self._cite, paragraph) for paragraph in paragraphs]

    @property
    def works(self) -> list[str]:
        return [WORKS[key] for key in self._numbers]

    def _cite(self, citation: re.Match[str]) -> str:
        keys = citation[1].split(",")
        if not all(key in WORKS for key in keys):  # a user's text that looks like a citation
            return citation[0]
        numbers = sorted(self._numbers.setdefault(key, len(self._numbers) + 1) for key in keys)
        return f"[{', '.join(map(str, numbers))}]"
