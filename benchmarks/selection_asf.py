"""Print the cross-validated choices of one asf-lib selector. Run by `selection.py`."""

import sys

import numpy as np
import pandas as pd
from asf import selectors
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

name, path = sys.argv[1:]
arrays = np.load(path)
features = pd.DataFrame(arrays["features"]).add_prefix("f")
scores = pd.DataFrame(arrays["scores"]).add_prefix("a")
choices = {}
for fold in np.unique(arrays["folds"]):
    is_training = arrays["folds"] != fold
    model = RandomForestClassifier if name.endswith("Classifier") else RandomForestRegressor
    selector = getattr(selectors, name)(model, budget=float(arrays["limit_s"]))
    selector.fit(features[is_training], scores[is_training])
    choices |= selector.predict(features[~is_training])
print(*(choices[row][0][0].removeprefix("a") for row in features.index))
