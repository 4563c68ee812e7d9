"""The peak memory of a whole process that compresses a large corpus."""

import json
import sys
from collections.abc import Iterator

from benchmarks.cfl import checking, corpora
from benchmarks.harness import Measurement, Options, measure_process
from sparse_ae_jax import cfl

_GAP = 0.002  # Narrow enough to need sweeps, which hold arrays of their own.


def suite(options: Options) -> Iterator[Measurement]:
    if options.quick:
        return
    tokens = 5 * 10**7
    setting = {"tokens": tokens, "K": 5}
    row = measure_process("CFL memory", "compress", setting, ["-m", __name__, tokens], json.loads)
    row.figures["bytes per token"] = row.peak_bytes / tokens
    yield row


if __name__ == "__main__":
    result = cfl.compress(corpora.zipf_corpus(int(sys.argv[1])), gap=_GAP)
    result.features()
    print(json.dumps(checking.certified(result, gap=_GAP)))
