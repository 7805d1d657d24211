"""The quality of lists, through the installed command, on a log whose end is hidden.

    python benchmarks/lists.py DATA/ifdb WORK --protocol next [--ease] [--set KEY=VALUE]...

DATA holds events.parquet, items.parquet and perhaps users.parquet. WORK keeps the home and the lists, so a second
call resumes. `--ease` adds EASE over a decaying history, with the settings that do best on the hidden events.
"""

import argparse
import itertools
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from protocols import PROTOCOLS, K, Split
from scipy import sparse


def recsys(*arguments: object) -> None:
    started = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("recsys"), *map(str, arguments)], check=True, stdout=sys.stderr)
    print(f"recsys {arguments[0]}: {time.perf_counter() - started:.0f} s")


def best_ease(split: Split, k: int) -> dict[str, tuple[float, float]]:
    given = split.db.sql("select *, max(place) over (partition by user_id) - place as back from given").to_arrow_table()
    users, items = (given[name].combine_chunks().dictionary_encode() for name in ("user_id", "item_id"))
    cells = users.indices.to_numpy(), items.indices.to_numpy()
    engaged = sparse.csr_array((np.ones(len(given), np.float32), cells))
    gram, results = torch.from_numpy((engaged.T @ engaged).toarray()), []
    for ridge in (100, 1000):
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + ridge * torch.eye(len(gram))))
        weights = (-inverse / inverse.diag()).fill_diagonal_(0).contiguous().numpy()
        for decay in (1.0, 0.95, 0.85):
            history = sparse.csr_array((decay ** given["back"].to_numpy().astype(np.float32), cells))
            blocks = [slice(*ends) for ends in itertools.pairwise([*range(0, history.shape[0], 2000), None])]
            scores = (history[rows] @ weights - 1e6 * engaged[rows] for rows in blocks)
            top = np.concatenate([torch.from_numpy(block).topk(k).indices for block in scores])
            rows, ranks = np.indices(top.shape).reshape(2, -1)
            lists = {
                "user_id": users.dictionary.take(rows),
                "item_id": items.dictionary.take(top.ravel()),
                "rank": ranks,
            }
            results.append(split.score(pa.table(lists)))
    return max(results, key=lambda result: result["all"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--protocol", choices=PROTOCOLS, default="next")
    parser.add_argument("--stages", nargs="*", default=["retrieval", "ranking"])
    parser.add_argument("--ease", action="store_true")
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    split, home = Split(args.data / "events.parquet", args.protocol), args.work / "home"
    k, results = 6 * K if args.protocol == "paper" else K, {}  # room for the skipped tenth
    if args.stages:
        split.write_given(args.work / "events.parquet")
        files = [f"--{kind}={path}" for kind in ("items", "users") if (path := args.data / f"{kind}.parquet").exists()]
        recsys(
            "run",
            f"--home={home}",
            f"--events={args.work / 'events.parquet'}",
            *files,
            *(f"--set={one}" for one in args.set),
        )
    for stage in args.stages:
        recsys("export", f"--home={home}", f"--stage={stage}", "-k", k, "--out", args.work / f"{stage}.parquet")
        results[stage] = split.score(pq.read_table(args.work / f"{stage}.parquet"))
    if args.ease:
        results["EASE"] = best_ease(split, k)
    for method, result in results.items():
        print(f"{method:10}", "  ".join(f"{part} {recall:.4f} / {ndcg:.4f}" for part, (recall, ndcg) in result.items()))


if __name__ == "__main__":
    main()
