"""The baselines that take a window as one flat vector, each with the one setting that is tuned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectFromModel
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

_LANDMARKS = 200


@dataclass(frozen=True)
class Classical:
    setting: str
    values: tuple[float, ...]
    build: Callable[[float], Any]


def _tree(depth: float) -> Any:
    return DecisionTreeClassifier(max_depth=int(depth), min_samples_leaf=20, random_state=0)


def _svm(cost: float) -> Any:
    """An RBF kernel through landmarks, since the exact one's time grows with the data's square."""
    return make_pipeline(
        Nystroem(gamma=0.01, n_components=_LANDMARKS, random_state=0), LinearSVC(C=cost)
    )


def _dt_elm(units: float) -> Any:
    """A tree picks the features, a random layer mixes them, and least squares fits the output."""
    return make_pipeline(
        SelectFromModel(_tree(8), threshold=-1, max_features=60),
        StandardScaler(),
        GaussianRandomProjection(int(units), random_state=0),
        FunctionTransformer(lambda mixed: expit(units**0.5 / 4 * mixed)),
        RidgeClassifier(),
    )


CLASSICAL = {
    "CART": Classical("depth", (8, 12, 6, 4), _tree),
    "Naive Bayes": Classical(
        "smoothing", (1e-9, 0.01, 0.1, 1), lambda share: GaussianNB(var_smoothing=share)
    ),
    "SVM": Classical("cost", (1, 0.1, 10, 0.01), _svm),
    "LDA": Classical(
        "shrinkage",
        (0.01, 0.1, 0.5, 0.9),
        lambda share: LinearDiscriminantAnalysis(solver="lsqr", shrinkage=share),
    ),
    "DT-ELM": Classical("units", (100, 200, 400, 50), _dt_elm),
}
