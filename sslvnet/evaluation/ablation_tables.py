"""An ablation's results as the paper's Tables 3, 4 and 5, in Markdown."""

from typing import Any

_BASELINES = {
    "full": "SSLVNet",
    "cnn_only": "CNN only",
    "vit_only": "ViT only",
    "plain_fusion": "CNN + ViT, no SSL, attention or graph",
}
_ABLATIONS = {
    "full": "Full model",
    "no_lesion_attention": "Without lesion attention",
    "no_lesion_graph": "Without the lesion graph",
    "no_vit": "Without the ViT",
    "no_cnn": "Without the CNN",
    "no_ssl": "Without SSL",
}
_SCORES = {
    "Exact match": ("at_0.5", "exact_match"),
    "Hamming accuracy": ("at_0.5", "hamming_accuracy"),
    "Macro F1": ("at_0.5", "macro_f1"),
    "Macro F1, fitted thresholds": ("fitted", "macro_f1"),
    "Macro AUC": ("fitted", "macro_auc"),
}
_COSTS = {
    "Parameters (M)": "parameters_m",
    "Trainable (M)": "trainable_m",
    "GMACs": "gmacs",
    "GFLOPs": "gflops",
    "Size (MB)": "size_mb",
    "Latency (ms)": "latency_ms",
    "Images a second": "images_per_second",
    "Peak GPU memory (MB)": "peak_gpu_mb",
}


def interval_text(cell: dict[str, float] | None) -> str:
    return "n/a" if cell is None else "{value:.3f} ({low:.3f}–{high:.3f})".format(**cell)


def render_tables(results: dict[str, Any]) -> str:
    def scores(titles: dict[str, str]) -> str:
        rows = [
            [title, *(interval_text(results[name][at][metric]) for at, metric in _SCORES.values())]
            for name, title in titles.items()
        ]
        return _table(["Model", *_SCORES], rows)

    costs = [
        [
            title,
            *(
                "n/a" if (v := results[name]["cost"][key]) is None else f"{v:.2f}"
                for key in _COSTS.values()
            ),
        ]
        for name, title in _BASELINES.items()
    ]
    return (
        "Test patients, with 95% patient bootstrap intervals. "
        "The first three scores cut the raw outputs at 0.5, as the paper does.\n\n"
        f"## Table 3. Baselines\n\n{scores(_BASELINES)}\n"
        f"## Table 4. Ablations\n\n{scores(_ABLATIONS)}\n"
        f"## Table 5. Cost (eager fp32; {results['full']['cost']['device']})\n\n"
        + _table(["Model", *_COSTS], costs)
    )


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
