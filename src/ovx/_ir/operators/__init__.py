"""The operators. `ovx._predictor.serialization` lists the serializable ones."""
