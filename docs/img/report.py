"""Draw the picture of the report, on made-up rents: ``python docs/img/report.py``.

It needs the ``dev`` extra, and ``chromium`` and ``chromedriver`` on PATH.
"""

import io
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from selenium import webdriver

import phuber_jax as ph

ROWS, WIDTH, HEIGHT = 400, 1000, 4000
DISTRICTS = {"centre": 1.35, "harbour": 1.15, "north": 0.95, "outskirts": 0.8}
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)

rng = np.random.default_rng(0)
area, days = rng.uniform(25, 130, ROWS).round(), rng.integers(730, size=ROWS)
X = pd.DataFrame({"area": area, "district": rng.choice(list(DISTRICTS), ROWS)})
X["listed"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")
rent = 45 * area**0.7 * X["district"].map(DISTRICTS) * (1 + 0.12 * np.sin(days / 58))
y = (rent * rng.lognormal(0, 0.05, ROWS)).round().rename("rent")
y[[17, 230]] = [10 * y[17], -999]

options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # it will not start in a sandbox then
for flag in (*FLAGS, f"--window-size={WIDTH},{HEIGHT}", *["--no-sandbox"] * as_root):
    options.add_argument(flag)
service = webdriver.ChromeService(shutil.which("chromedriver"))
with tempfile.TemporaryDirectory() as folder, webdriver.Chrome(options, service) as browser:
    ph.write_report(ph.PHuberRegressor().fit(X, y), X, y, path := Path(folder, "report.html"))
    browser.get(path.as_uri())
    page = Image.open(io.BytesIO(browser.get_screenshot_as_png()))
    coverage, effects, footer = (
        int(browser.find_element("css selector", part).rect["y"])
        for part in ("#coverage", "#effects", "footer")
    )

picture = Image.new("RGB", (2 * WIDTH, max(coverage, footer - effects)), "white")
picture.paste(page.crop((0, 0, WIDTH, coverage)))
picture.paste(page.crop((0, effects + 1, WIDTH, footer)), (WIDTH, 0))
picture.thumbnail((1500, 1500), Image.Resampling.LANCZOS)
picture.quantize(128, Image.Quantize.FASTOCTREE).save(
    Path(__file__).with_suffix(".png"), optimize=True
)
