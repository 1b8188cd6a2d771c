"""The methods by name. Needs no torch, so that the command line can list them."""

METHODS = {
    "sbu": 3e-3,
    "sbu_calibrated": 1.5e-3,
    "gradient_ascent": 3e-5,
    "gradient_difference": 1.5e-3,
    "npo": 5e-4,
    "simnpo": 4e-3,
    "sequential_lora": 2e-4,
}
"""The ways to unlearn from weights that were trained elsewhere, each with its learning rate."""
