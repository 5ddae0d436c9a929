"""A finished model, applied to tables or images as users have them."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rarefed_client import network_model
from rarefed_client.images import Images, read_images
from rarefed_client.model_files import model_kind
from rarefed_client.network_model import NetworkModel
from rarefed_client.risk_model import RiskModel
from rarefed_client.tables import read_records
from rarefed_common.errors import RarefedError
from rarefed_common.files import write_atomically

if TYPE_CHECKING:
    import pandas as pd

type Data = pd.DataFrame | str | PathLike[str]

_NO_ONNX = (
    "Only a table's model can be exported to ONNX. "
    "Apply a network with `rarefed predict`, or with rarefed.load_model in Python."
)


class Model(RiskModel):
    """Takes raw rows: it matches columns by name, and imputes and scales as in training."""

    def __repr__(self) -> str:
        return f"Model({self.schema.label!r}, classes={self.classes}, threshold={self.threshold})"

    @property
    def classes(self) -> tuple[str, ...]:
        """With two classes, the second is the outcome of interest."""
        return self.schema.classes

    def predict_proba(self, data: Data) -> NDArray[np.float64]:
        """Calibrated probabilities: a row for each row of `data`, a column for each class."""
        return self.probabilities(read_records(as_source(data), self.schema, labelled=False))

    def predict(self, data: Data) -> NDArray[np.str_]:
        """Each row's class: by the tuned threshold, or the likeliest of more than two."""
        return np.asarray(np.take(self.classes, self.decide(self.predict_proba(data))))

    def save_onnx(self, path: str | PathLike[str]) -> None:
        """Write one graph with the preprocessing, the calibration and the threshold."""
        try:
            from rarefed_lab.onnx_export import to_onnx
        except ModuleNotFoundError:
            raise RarefedError('ONNX is not installed. Run: pip install "rarefed[onnx]"') from None
        target = Path(path)
        if target.is_dir():
            raise RarefedError(f"{target} is a folder. Name a file, such as model.onnx.")
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, to_onnx(self).SerializeToString())


class ImageModel(NetworkModel):
    """Takes a folder of images, one image file or an .npz file, and resizes as in training."""

    def __repr__(self) -> str:
        return f"ImageModel(classes={self.classes}, threshold={self.threshold})"

    @property
    def classes(self) -> tuple[str, ...]:
        """With two classes, the second is the outcome of interest."""
        return self.schema.classes

    def read(self, data: Data) -> Images:
        """`names` of the result tells the order of a folder's images in every prediction."""
        if not isinstance(data, str | PathLike):
            raise RarefedError(
                "This model is for images. Give the path of a folder, an image or an .npz file."
            )
        return read_images(Path(data), self.schema, labelled=False)

    def predict_proba(self, data: Data) -> NDArray[np.float64]:
        """Calibrated probabilities: a row for each image, a column for each class."""
        return self.probabilities(self.read(data))

    def predict(self, data: Data) -> NDArray[np.str_]:
        """Each image's class: by the tuned threshold or, with more than two, by `decision`."""
        return np.asarray(np.take(self.classes, self.decide(self.predict_proba(data))))

    def save_onnx(self, path: str | PathLike[str]) -> None:
        raise RarefedError(_NO_ONNX)


def load_model(folder: Path, allow_factory: str | None = None) -> Model | ImageModel:
    if model_kind(folder) == network_model.KIND:
        return ImageModel.load(folder, allow_factory)
    return Model.load(folder)


def export_onnx(folder: Path, path: Path) -> None:
    if model_kind(folder) == network_model.KIND:
        raise RarefedError(_NO_ONNX)
    Model.load(folder).save_onnx(path)


def as_source(data: Data) -> "Path | pd.DataFrame":
    if isinstance(data, str | PathLike):
        return Path(data)
    if not hasattr(data, "iloc") or data.ndim != 2:
        raise RarefedError(
            f"Columns are matched by name, so give a pandas DataFrame or a file's path, "
            f"not a value of type {type(data).__name__}."
        )
    return data
