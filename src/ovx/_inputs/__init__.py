"""One adapter for each input container, shared by X, y and documents."""
