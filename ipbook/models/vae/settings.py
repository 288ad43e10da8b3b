"""The model's settings, and the three presets."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt


class VAESettings(BaseModel):
    """Every setting, as `VAEFlow` describes it. The defaults are the `paper` preset."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Published.
    latent: int = Field(100, ge=2)
    beta: PositiveFloat = 4.0
    learning_rate: PositiveFloat = 0.001
    vae_epochs: PositiveInt = 200
    flow_layers: PositiveInt = 25
    flow_epochs: PositiveInt = 500
    penalties: tuple[tuple[NonNegativeFloat, PositiveInt], ...] = ((1e12, 5), (1e8, 5), (1e2, 5))
    # Not stated in the text that we have, so ours.
    channels: PositiveInt = 64
    hidden: PositiveInt = 512
    flow_hidden: PositiveInt = 256
    batch_size: int = Field(128, ge=4)
    samples: PositiveInt = 1000
    floor: float = Field(1e-6, gt=0, lt=0.5)
    negligible: float = Field(1e-9, ge=0, lt=1)
    elastic: NonNegativeFloat = 0.0
    # Departures from the paper, all switched off.
    lean: bool = False
    anneal: bool = False
    budget: PositiveInt | None = None
    histories: Literal["poisson", "varied"] = "poisson"
    inference: Literal["recursive", "weighted", "pool"] = "recursive"
    power: float = Field(1.0, gt=0, le=1)
    pool: PositiveInt = 50_000
    shortlist: PositiveInt | None = None


ASKING = frozenset({"inference", "samples", "floor", "negligible", "power", "pool", "shortlist"})
"""The settings that play no part in training."""

FLOW = frozenset({"flow_layers", "flow_hidden", "flow_epochs", "penalties", "histories"})
"""The settings that play no part in training the VAE, but do in training the flow."""

_CPU = {
    "latent": 16,
    "beta": 2.0,
    "learning_rate": 0.003,
    "vae_epochs": 60,
    "flow_layers": 6,
    "flow_epochs": 120,
    "penalties": (),
    "channels": 16,
    "hidden": 256,
    "flow_hidden": 64,
    "samples": 64,
    "floor": 0.002,
    "negligible": 1e-5,
    "lean": True,
    "anneal": True,
    "budget": 720_000,
    "histories": "varied",
    "inference": "weighted",
    "shortlist": 32,
}
_TINY = {
    **_CPU,
    "latent": 8,
    "learning_rate": 0.006,
    "flow_layers": 4,
    "hidden": 128,
    "flow_hidden": 32,
    "samples": 32,
    "budget": 60_000,
    "pool": 10_000,
}
PRESETS: dict[str, dict[str, Any]] = {"paper": {}, "cpu": _CPU, "tiny": _TINY}
