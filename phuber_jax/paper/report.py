"""Run the items that were asked for, printing the report as it grows."""

import sys

import jax
import pandas as pd
from tqdm import tqdm

from ..files import replacing
from ..numerics.host import progress_bar
from ..tables import Options
from . import claims, tables
from .items import Blocks, Items
from .request import ITEMS, Request

PREFACE = (
    "Errors are test RSSE (3.3), as mean ± standard error over the seeds; lower is better. "
    "Cross-validation on the training rows chooses every setting: by squared error (mse, the "
    "paper's way) or by absolute error (mae, and in Tables 1 and 2). p-Huber has p = 0.5 unless "
    "stated. A cell is one setting for one seed, and cannot win unless it converged in every fold."
)
RULE = (
    "A case is confirmed, or fails, only where a one-sided t test on the differences, paired by "
    f"seed, says so at {claims.CONFIDENCE:.0%}. Errors are alike within a factor of "
    f"{claims.MARGIN}. The evidence is the least favourable difference in RSSE with its standard "
    "error: the claim needs it to be negative. A claim fails if any of its cases does."
)


def reproduce(request: Request, reading: Options) -> None:
    """Write the tables, the pictures and ``report.md`` to ``request.out``.

    ``reading`` applies to the stock's file.
    """
    texts = []
    with jax.enable_x64(True):
        items = Items(request, reading)
        request.out.mkdir(parents=True, exist_ok=True)
        for block in _blocks(items):
            texts.append(block if isinstance(block, str) else tables.markdown(block))
            tqdm.write(texts[-1] + "\n")
    with replacing(request.out / "report.md") as path:
        path.write_text("\n\n".join(texts) + "\n", encoding="utf-8")
    print(f"Wrote report.md, the tables and the pictures to {request.out}", file=sys.stderr)


def _blocks(items: Items) -> Blocks:
    yield "# The p-Huber paper, reproduced"
    yield PREFACE
    wanted = list(filter(items.request.wants, ITEMS))
    for name in progress_bar("reproduce", wanted):
        yield from getattr(items, name)()
    if items.findings:
        yield from _claims(items.findings)
    if items.skipped:
        yield from ("## Skipped", *items.skipped)


def _claims(findings: list[claims.Finding]) -> Blocks:
    ordered = sorted(findings, key=lambda finding: claims.CLAIMS.index(finding.claim))
    yield from ("## The paper's claims", RULE, tables.verdicts(ordered), pd.DataFrame(ordered))
