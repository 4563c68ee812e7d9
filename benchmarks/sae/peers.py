"""The other tools, set up as their own users would. They are handed their samples ready drawn.

Nothing here imports JAX, so that worker processes start quickly.
"""

import contextlib
import io
import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# The best of 3e-4 (its default), 1e-3, 3e-3, 1e-2 and 3e-2 on the default Superposition.
SAELENS_RATE = 1e-2


def saelens(
    name: str, x: np.ndarray, width: int, active: int, steps: int, batch_size: int, seed: int = 0
) -> Any:
    """The SAELens model that does what our method `name` does, trained on batches of `x`."""
    import sae_lens
    import torch
    from sae_lens.config import LoggingConfig, SAETrainerConfig
    from sae_lens.training.sae_trainer import SAETrainer

    kind, options = {
        "ReLU": ("Standard", {"l1_coefficient": 0.5, "l1_warm_up_steps": steps // 10}),
        "TopK": ("TopK", {"k": active}),
        "BatchTopK": ("BatchTopK", {"k": active}),
        "JumpReLU": (
            "JumpReLU",
            {
                "l0_coefficient": 0.05,
                "l0_warm_up_steps": steps // 4,
                "jumprelu_bandwidth": 0.4,
                "jumprelu_init_threshold": 0.2,
                "jumprelu_ste_to_input": True,
            },
        ),
        "Matryoshka": (
            "MatryoshkaBatchTopK",
            {"k": active, "matryoshka_widths": [width // 16, width // 4, width]},
        ),
    }[name]
    torch.manual_seed(seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    config = getattr(sae_lens, f"{kind}TrainingSAEConfig")(
        x.shape[1], width, device=device, **options
    )
    model = getattr(sae_lens, f"{kind}TrainingSAE")(config)
    rate = SAELENS_RATE * (64 / x.shape[1]) ** 0.5
    training = SAETrainerConfig(
        total_training_samples=steps * batch_size,
        train_batch_size_samples=batch_size,
        device=device,
        lr=rate,
        lr_end=rate / 10,
        lr_decay_steps=steps // 2,
        dead_feature_window=100,
        logger=LoggingConfig(log_to_wandb=False),
    )
    batches = itertools.cycle(torch.from_numpy(x).to(device).split(batch_size))
    with contextlib.redirect_stderr(io.StringIO()):
        SAETrainer(cfg=training, sae=model, data_provider=batches).fit()
    return model


def saelens_atoms(x: np.ndarray, width: int, active: int, steps: int, seed: int) -> np.ndarray:
    import torch

    torch.set_num_threads(1)
    return saelens("TopK", x, width, active, steps, 256, seed).W_dec.detach().cpu().numpy()


def bare_pytorch(x: np.ndarray, width: int, active: int, steps: int) -> np.ndarray:
    """The atoms of a TopK model with nothing but its step: faster than SAELens's, which logs."""
    import torch
    from torch.nn.functional import normalize

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    rows = normalize(torch.randn(width, x.shape[1], device=device))
    first = rows, rows, torch.zeros_like(rows[:, 0]), torch.zeros_like(rows[0])
    encoder, decoder, bias, shift = weights = [each.clone().requires_grad_() for each in first]
    optimizer = torch.optim.Adam(weights, SAELENS_RATE, fused=True)
    for batch in torch.from_numpy(x).to(device).split(256)[:steps]:
        pre = (batch - shift) @ encoder.T + bias
        values, latents = pre.topk(active)
        codes = torch.zeros_like(pre).scatter(1, latents, values.relu())
        optimizer.zero_grad()
        (codes @ normalize(decoder) + shift - batch).square().sum(1).mean().backward()
        optimizer.step()
    return decoder.detach().cpu().numpy()


def spams_atoms(x: np.ndarray, width: int, active: int, steps: int, seed: int) -> np.ndarray:
    import spams

    columns = np.asfortranarray(x[: 256 * steps].T)
    options = {"lambda1": 0.2, "posAlpha": True, "batchsize": 256, "numThreads": 1}
    return spams.trainDL(columns, K=width, iter=steps, verbose=False, **options).T


def sklearn_atoms(x: np.ndarray, width: int, active: int, steps: int, seed: int) -> np.ndarray:
    from sklearn.decomposition import MiniBatchDictionaryLearning
    from threadpoolctl import threadpool_limits

    options = {"alpha": 0.2, "fit_algorithm": "cd", "positive_code": True, "max_iter": 1}
    never_stop = {"tol": 0, "max_no_improvement": None}
    learner = MiniBatchDictionaryLearning(width, random_state=seed, **options, **never_stop)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return learner.fit(x[: 256 * steps]).components_


def from_file(
    learn: Callable[..., np.ndarray], width: int, active: int, steps: int, file: Path, seed: int
) -> np.ndarray:
    """The atoms that one of the functions above learns from the samples in `file`."""
    return learn(np.asarray(np.load(file, mmap_mode="c")), width, active, steps, seed)
