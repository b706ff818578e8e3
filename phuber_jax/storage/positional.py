"""Migrate formats 2 to 5, whose records list their fields by position, to format 6."""

from typing import Any

# The format-6 name of each field, in the order of format 5. Earlier formats lack the last ones.
FIELD_NAMES = {
    "tuned": "model choices detector noise relevance diagnostics",
    "targets": "each names",
    "choices": "kernel terms bandwidth power lam delta p tuning_rows rank cycles steps",
    "detector": "outliers mixture residual_std",
    "diagnostics": "observed held_out lower upper score probability",
    "column": "name kind levels",
    "ensemble": "imputer members shares errors limits",
    "member": "process posterior peak",
    "process": "kernel amplitude target noise jitter gaps noise_profile error_column",
    "posterior": "model uncertainty local",
    "uncertainty": "amplitude basis explained constant intercept_variance",
    "local": "knots mean variance",
    "model": "kernel centres alpha intercept objective converged steps loss",
    "p-huber": "p delta",
    "box-cox": "power origin low high centre spread",
    "limits": "floor floor_gap cap cap_gap",
    "noise": "level slope curvature profile_exponent",
    "errors": "levels values max_score",
    "outliers": "center spread label_quantiles resolution curve_noise",
    "mixture": "shape scale shares cluster best_index",
    "cluster": "distance width shares is_cluster_noise",
    "imputer": "fill marked grouped usual_error",
    "gaps": "variance indices codes",
    "warp": "columns pivot knee mean deviation",
    "indicators": "columns level slope",
    "embedding": "warp indicators mean",
    "bumps": "knots width variance",
    "select": "columns",
    "profile": "knots values",
    "gaussian": "bandwidth",
    "matern32": "bandwidth",
    "matern52": "bandwidth",
    "linear": "scale",
    "periodic": "period bandwidth",
    "brownian": "",
    "constant": "",
    "sum": "left right",
    "product": "left right",
    "scaled": "kernel amplitude",
    "transformed": "kernel transform",
}


def migrate_value(encoded: Any) -> Any:
    """Rewrite one JSON value of a header. The arrays that it names are unchanged."""
    match encoded:
        case {"record": name, "fields": parts}:
            pairs = zip(FIELD_NAMES[name].split(), parts, strict=False)
            fields = {key: migrate_value(part) for key, part in pairs}
            _restructure_fields(name, fields)
            return {"record": name, "fields": fields}
        case list():
            return list(map(migrate_value, encoded))
        case _:
            return encoded


def _restructure_fields(record_name: str, fields: dict[str, Any]) -> None:
    match record_name:
        case "tuned":  # its hyperparameters are another model's, so a warm start begins afresh
            fields["resume"] = None
        case "detector":
            fields["label_quantiles"] = fields["outliers"]["fields"].pop("label_quantiles")
        case "mixture":
            shape_fields = {"degrees_of_freedom": fields["shape"]}
            fields["shape"] = {"record": "student-shape", "fields": shape_fields}
            if fields["cluster"] is not None:
                fields["is_cluster_noise"] = fields["cluster"]["fields"].pop("is_cluster_noise")
