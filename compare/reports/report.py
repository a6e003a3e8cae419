"""The result of `check` and `side_by_side`."""

import re
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from ..verdicts.outcome import Outcome
from . import output, text
from .aligning import aligned
from .documents import Document, Part, Picture
from .output import SCHEMA_VERSION, PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Report(Outcome, Document):
    """Fits beside their references, with a verdict on each, as text, plots and files."""

    @cached_property
    def fits(self) -> dict[str, xr.DataTree]:
        """Every fit's judged draws in one shape, for ArviZ: `az.plot_forest(report.fits)`.

        Longer fits are thinned evenly to the smallest, and one with fewer chains is cut into as
        many as the others have. `whole_fits` has every draw.
        """
        return aligned({name: each.fit for name, each in self.results.items() if each.fit})

    @property
    def whole_fits(self) -> dict[str, xr.DataTree]:
        """Every fit as it was given or sampled, PyMC's included."""
        return {name: result.fit.tree for name, result in self.results.items() if result.fit}

    @property
    def plots(self) -> list[str]:
        """The names that `plot` takes."""
        from .plots import available

        return available(self)

    def plot(self, name: str) -> "Figure":
        """A matplotlib figure, to show in a notebook or to save with `savefig`."""
        from .plots import draw

        return draw(self, name)

    def parts(self, illustrated: bool) -> list[Part]:
        if not illustrated:
            return text.parts(self, self.preface, None)
        from .plots import describe

        pictures = [Picture(*describe(self, name), self.plot(name)) for name in self.plots]
        return text.parts(self, self.preface, pictures)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the draws, as `--json` prints it."""
        fits = {}
        for name, result in self.results.items():
            rows = self.table.xs(name, level="fit").drop(columns="verdict")
            fits[name] = {
                "verdict": result.status,
                "seconds": result.seconds,
                **(result.facts or {}),
            }
            if result.fit:
                fits[name] |= dict(
                    zip(("chains", "draws"), result.fit.draws.values.shape[1:], strict=True)
                )
                fits[name]["warmup_set_aside"] = result.fit.set_aside
            if result.judgement:
                fits[name] |= result.judgement.to_dict()
            fits[name]["parameters"] = rows.to_dict("index")
        return {
            "schema_version": SCHEMA_VERSION,
            "verdict": self.verdict,
            "model": self.title,
            "prior": self.model.prior if self.model else None,
            "files": self.files,
            "distance_from": self.base,
            "settings": {**asdict(self.settings), **self.details},
            "notes": [*self.preface, *self.notes],
            "fits": fits,
            "versions": self.versions,
        }

    def to_frame(self) -> pd.DataFrame:
        return self.table.reset_index()

    def save_fits(self, folder: PathLike) -> list[Path]:
        """Write each whole fit as NAME.nc, which `arviz.from_netcdf` opens."""
        home, paths = output.writable(folder, folder=True), dict[Path, xr.DataTree]()
        for name, tree in self.whole_fits.items():
            stem = re.sub(r"[^\w-]", "_", name)
            while any(path.stem.lower() == stem.lower() for path in paths):
                stem += "_"
            paths[output.writable(home / f"{stem}.nc", self.inputs)] = tree
        for path, tree in paths.items():
            with output.whole_file(path) as temporary:
                tree.to_netcdf(temporary, engine="h5netcdf")
        return list(paths)
