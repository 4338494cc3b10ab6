"""The constants of `constants.pxd` as Python objects, and shared error messages."""

NAN_SCORE_MESSAGE = (
    "A binary model gave a score of NaN, so no class or label can be chosen."
)
